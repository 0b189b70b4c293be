"""Every figure, in the order of the index. To add one, write its function and list it in its topic's `PLATES`."""

from theorywb.paper.figures import dimensions, learning, outlook, priors, regression, spectra

PLATES = (*spectra.PLATES, *learning.PLATES, *dimensions.PLATES, *priors.PLATES, *regression.PLATES, *outlook.PLATES)
