"""Upper bounds on the mean squared error under test inputs that are distributed differently from the training inputs.

They build on the variance T(z) of `shift`, and on the bounds under the training density of `curves`.

Read `bounds.py` first. It has the quantities, and says which predictor stands behind each. `local.py` has those that
use the observations near each input. `density_ratio.py` bounds the ratio of the test density to the training density,
and `prior.py` bounds the error before any observation.
"""
