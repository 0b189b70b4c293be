"""The problems on which `curve` may be tuned: the commonest kernels under uniform and normal densities."""

import numpy as np

from true_curves import inputs, kernels
from true_curves.inputs import Product, Sphere
from true_curves.problem import Problem, Ridge, jump, kink, wave

SEED = 1
NOISE_VARIANCES = [1e-6, 1e-2, 1e-4, 1.0, 1e-3, 0.1]
SMOOTHNESS = {"ou": 0.5, "matern32": 1.5, "matern52": 2.5}
FAMILIES = ["se", *SMOOTHNESS]
LENGTHS = {"uniform": [0.1, 0.2, 0.3, 0.5], "normal": [0.4, 0.6, 1.0]}
SMALL_N = ([3, 5, 10], [20, 30, 50], [100, 200, 300])
LARGE_N = {"se": (10**4, 10**8), "rough": (10**4, 10**6), "elsewhere": (2500,), "grid": (10**6,)}
SPHERES = [("se", 3, 1e-4), ("ou", 3, 1e-2), ("matern32", 4, 1e-6), ("matern52", 3, 0.1)]

UNIFORM = inputs.uniform(0, 1)
NORMAL = inputs.normal(0, 1)
DENSITIES = {"uniform": UNIFORM, "normal": NORMAL}

SPECIAL = [
    Problem(kernels.se(0.1), UNIFORM, 1e-4, (14, 30, 60, 1000, 10**7)),
    Problem(kernels.wiener(), UNIFORM, 0.1, (1, 10, 100, 10**4, 10**6)),
    Problem(kernels.wiener(), UNIFORM, 1e-6, (5, 100, 3000, 10**6)),
    Problem(kernels.wiener(), Product(UNIFORM, 2), 1e-3, (5, 50, 300, 2500)),
    Problem(kernels.wiener(), UNIFORM, 0, (3, 50, 3000, 10**6)),
    Problem(kernels.matern(1.5, 0.3), UNIFORM, 0, (5, 50, 1000, 2 * 10**5)),
    Problem(kernels.matern(0.5, 1.0), NORMAL, 0, (5, 50, 1000, 10**6)),
    Problem(kernels.matern(1.5, 0.5), Product(UNIFORM, 2), 0, (5, 50, 300, 2500)),
    Problem(kernels.se(0.2), UNIFORM, 0.01, (5, 30, 300, 10**7), truth=wave(6, 1)),
    Problem(kernels.se(0.7), NORMAL, 0.01, (5, 30, 300, 10**6), truth=kink(0.3, 1)),
    Problem(kernels.matern(1.5, 0.3), UNIFORM, 0.1, (5, 50, 1000, 10**6), truth=jump(0.4, 1)),
    Problem(kernels.matern(0.5, 0.5), UNIFORM, 0.01, (5, 50, 1000, 3 * 10**5), Ridge(1.0), wave(4, 1)),
    Problem(kernels.matern(2.5, 1.0), NORMAL, 0.1, (5, 50, 1000, 10**6), Ridge(0.01, 0.5), wave(2, 1)),
    Problem(kernels.se(0.3), UNIFORM, 0.05, (5, 50, 300, 10**6), Ridge(0.01), teacher=kernels.matern(0.5, 0.3)),
    Problem(kernels.matern(1.5, 0.5), Product(UNIFORM, 2), 0.01, (5, 50, 300, 2500), truth=wave(3, 2)),
    Problem(kernels.se(1.5), Product(NORMAL, 3), 0.1, (5, 50, 300, 2500), Ridge(0.001), kink(0.5, 3)),
]


def _kernel(family: str, length: float) -> kernels.Kernel:
    return kernels.se(length) if family == "se" else kernels.matern(SMOOTHNESS[family], length)


def _sizes(rng: np.random.Generator, large: str) -> tuple[int, ...]:
    return tuple(int(rng.choice(choices)) for choices in SMALL_N) + LARGE_N[large]


def _on_the_line(rng: np.random.Generator) -> list[Problem]:
    problems = []
    for family in FAMILIES:
        for name, density in DENSITIES.items():
            for _ in range(2):
                noise = NOISE_VARIANCES[len(problems) % (len(NOISE_VARIANCES) - 1)]
                kernel = _kernel(family, float(rng.choice(LENGTHS[name])))
                problems.append(Problem(kernel, density, noise, _sizes(rng, "se" if family == "se" else "rough")))
    return problems


def _elsewhere(rng: np.random.Generator) -> list[Problem]:
    problems = []
    for family in FAMILIES:
        for name, density in DENSITIES.items():
            for dim in (2, 3):
                noise = NOISE_VARIANCES[len(problems) % len(NOISE_VARIANCES)]
                kernel = _kernel(family, 2 * float(rng.choice(LENGTHS[name][1:])))
                large = "grid" if (family, name, dim) == ("se", "uniform", 2) else "elsewhere"
                problems.append(Problem(kernel, Product(density, dim), noise, _sizes(rng, large)))
    for family, dim, noise in SPHERES:
        large = "grid" if family == "se" else "elsewhere"
        problems.append(Problem(_kernel(family, 1.0), Sphere(dim), noise, _sizes(rng, large)))
    return problems


def problems() -> dict[int, Problem]:
    rng = np.random.default_rng(SEED)
    return dict(enumerate(_on_the_line(rng) + _elsewhere(rng) + SPECIAL))
