"""The picture of a fitted regression."""

from __future__ import annotations

import numpy as np

from theorywb.inference.core.input_kinds import label_axis, on_an_axis
from theorywb.inference.core.model import Model
from theorywb.output.plotting import COLOURS, Picture, literal, panels

_MOST_PANELS = 12


def picture(model: Model, targets: np.ndarray, marked: np.ndarray) -> Picture:
    """The data, and the mean with its bands over a range that also covers the marked points."""
    points = model._evidence.gram.points
    dim, shown = len(model.inputs), min(len(model.inputs), _MOST_PANELS)
    steps = int(np.clip(3 * model.n, 200, 1500)) if dim == 1 and model._sampled is None else 200
    lines = np.tile(np.median(points, axis=0), (shown, steps, 1))
    reach = np.vstack([points, marked])
    for i in range(shown):
        lines[i, :, i] = np.linspace(reach[:, i].min(), reach[:, i].max(), steps)
    band = model._predict(lines.reshape(-1, dim))
    columns = min(shown, 3)
    with panels(columns, -(-shown // columns), width=6.4 if dim == 1 else 4.0) as (figure, axes):
        for i, ax in enumerate(axes[:shown]):
            kind = model.input_kinds[i]
            x = on_an_axis(lines[i, :, i], kind)
            rows = slice(i * steps, (i + 1) * steps)
            mean = band.mean[rows]
            for sd, alpha, label in ((band.sd_observation, 0.15, "observation"), (band.sd_latent, 0.35, "latent")):
                edges = mean - 2 * sd[rows], mean + 2 * sd[rows]
                if np.isfinite(sd).all():
                    ax.fill_between(x, *edges, color=COLOURS[0], alpha=alpha, lw=0, label=f"± 2 sd, {label}")
            ax.plot(x, mean, color=COLOURS[0], label="mean")
            observed = on_an_axis(points[:, i], kind)
            ax.plot(observed, targets, ".", color="black", alpha=0.7 if dim == 1 else 0.3, label="data")
            ax.set_ylabel(literal(model.response))
            ax.ticklabel_format(axis="y" if kind == "date" else "both", useOffset=False)
            label_axis(ax.xaxis, model.inputs[i], kind)
        for ax in axes[shown:]:
            ax.remove()
        axes[0].legend()
        if dim > 1:
            which = "each input" if shown == dim else f"the first {shown} of {dim} inputs"
            figure.suptitle(f"Along {which}, with the others at their medians; the dots are all the data")
    return figure
