"""Every claim, in the order of the sources. To add one, write its check and list it in its topic's `CLAIMS`."""

from theorywb.paper.claims import bayes, gibbs, risk, slides, worked

CLAIMS = (*bayes.CLAIMS, *risk.CLAIMS, *gibbs.CLAIMS, *worked.CLAIMS, *slides.CLAIMS)
