"""Distributions of inputs. Each kind is a subclass of `Inputs`, which can draw points and check a kernel on them.

Read `base` first: it lists all that the rest of the workbench may ask of the inputs, with the default answers. `ball`
is a short example of a subclass. The kinds are

    line          Line               one input with a density
    independent   Independent        several independent inputs, each with a density
    normal        CorrelatedNormal   a multivariate normal density
    sphere, ball  Sphere, Ball       uniform on the unit sphere, or in a ball
    joint         Joint              any formula in x1, x2…, with `proposal`, `proposal_search` and `peaks` to draw it
    sample        Sample             the rows of some data; and WeightedPoints, which are a quadrature rule or a mesh
                  SinglePoint        one test input

The other modules serve several kinds. `validity` checks that a kernel is a covariance, and `variance` finds the
supremum of K(x, x). `space_survey` and `features` find what random points could miss in several dimensions. `windows`
bounds the probability of a neighbourhood of each input. `climbing` searches the support for a maximum.
"""

from theorywb.model.inputs.ball import Ball
from theorywb.model.inputs.base import Inputs
from theorywb.model.inputs.independent import Independent
from theorywb.model.inputs.joint import Joint
from theorywb.model.inputs.line import Line
from theorywb.model.inputs.normal import CorrelatedNormal
from theorywb.model.inputs.sample import Sample, SinglePoint, WeightedPoints
from theorywb.model.inputs.sphere import Sphere

__all__ = [
    "Ball",
    "CorrelatedNormal",
    "Independent",
    "Inputs",
    "Joint",
    "Line",
    "Sample",
    "SinglePoint",
    "Sphere",
    "WeightedPoints",
]
