"""What a spectrum says about learning."""
