"""The leading term of the error under test inputs g that differ from the training inputs f.

Let v_z(x) be the posterior variance at x after observing the function everywhere with the precision zf, where z = n/s.
Then `mse_lower` is V(z) = ∫v_z g. This package finds the law of V at large z, which takes the place that the growth of
D has without test inputs. Start with `law`, which has the records, and `choose`, which picks one of these modules.

    finite_rank       a kernel with finitely many features
    line              a kernel with a kink on the line, with the help of
        pieces            the intervals on which both densities and the kink are smooth
        places            a single test input, and a zero of f that decides the rate
        tails             a test density with heavier tails than f
    callables         the same, if a density is a Python function
    space             a kernel with a kink in several dimensions, with the help of
        supports          the formula of f there, and whether g reaches beyond it
        means             the mean of a power of f under g
    products          a product of kernels with kinks, one for each input
    unlearnt          the positive limit of the error, if g has mass where f has none
    hermite           the squared exponential kernel under normal inputs
    comparable        what follows from the rate under f, whatever the kernel

`local` has the formulas that `line` and `space` share, and `quantities` turns the law of V into the rate of each
quantity.
"""
