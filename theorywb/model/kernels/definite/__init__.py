"""The parts of a proof that a kernel is positive semidefinite. `../definiteness.py` is the way in.

Read `closure.py` first. It takes a formula apart by the rules that make new kernels from old ones, such as Schur's
product theorem and Schoenberg's theorem. It works on the formula as `distances.py` rewrites it, with a symbol for each
distance between the two inputs.

Three modules decide the parts that cannot be taken apart: `profiles.py` for functions of one distance, `finite_rank.py`
for finite sums of products g(x) h(y), and `kinks.py` for kernels on the line that are written with min and max.
`networks.py` finds the kernels of infinitely wide networks. Every sign on which a rule relies is proved in `region.py`
or `monotone.py`, and `reasons.py` puts the proof into words.
"""
