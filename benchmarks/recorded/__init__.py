"""The parts of the regression check, benchmarks/record.py.

`questions` lists what is asked, `answers` turns the package's results into facts, `facts` compares a fact with its
earlier self, and `baseline` stores and compares whole records.
"""
