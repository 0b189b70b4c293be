"""The solver for any inputs in any dimension, through operators of finite rank that lie below the kernel.

Such an operator is called a minorant. Read `minorant.py` first, which explains how one brackets a sum over the whole
spectrum, and then `source.py`, which chooses among three ways to find one. `radial.py` is for a radial kernel on a ball
or under an isotropic normal, and `tensor.py` for a radial kernel under independent inputs. Both write the kernel as a
sum of Gaussians (`mixture.py`). `landmarks.py` takes everything else by Nyström's approximation, with the features of
`features.py`, the quadratures of `rules.py` and the estimates of `pairs.py`. `coefficients.py` expands a true function
in the same features.
"""
