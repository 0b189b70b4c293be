"""The numerical solver on the line: any kernel under any density, without a closed form."""
