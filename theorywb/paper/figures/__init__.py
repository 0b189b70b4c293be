"""Every figure, in the order of the index. To add one, write its function and list it in its topic's `PLATES`."""

from dataclasses import replace

from theorywb.paper.figures import dimensions, learning, outlook, priors, regression, spectra

PLATES = tuple(
    replace(plate, apart=topic in (dimensions, priors, outlook))
    for topic in (spectra, learning, dimensions, priors, regression, outlook)
    for plate in topic.PLATES
)
