"""A seeded generator of awkward problems whose answers are known by construction.

A family is a function of a random generator that returns a `Known` problem, with a feature at a random place and
scale. Its truth is written in mpmath, without the package. To add a geometry, list its family in `FAMILIES`; to add a
quantity, list a question in `questions.QUESTIONS`. `benchmarks/awkward.py` runs many draws.
"""

import mpmath as mp
import numpy as np

from awkward import dependent, finite_rank, line, markov, rows, sequences, several, strips
from awkward.known import BUILDING_DIGITS
from awkward.questions import Draw, choose_questions

# Each with its share of the draws, which is smaller for the costly ones.
FAMILIES = [
    (line.textbook, 2),
    (line.shifted, 3),
    (line.far_normal_modes, 2),
    (line.faint_periodic_term, 2),
    (line.blocks, 2),
    (line.wiener_with_a_step, 2),
    (line.stepped_truth, 2),
    (markov.uneven_density, 3),
    (markov.rough_window, 3),
    (markov.fold, 2),
    (markov.smooth_warp, 2),
    (finite_rank.features_in_the_kernel, 3),
    (finite_rank.features_in_the_density, 3),
    (finite_rank.features_in_the_truth, 2),
    (several.product, 2),
    (several.box_of_finite_rank, 2),
    (several.box_with_a_change_point, 1),
    (sequences.sphere_with_a_peak, 1),
    (sequences.circle_with_a_ring, 1),
    (sequences.given_with_a_bump, 2),
    (sequences.given_with_a_step, 2),
    (sequences.given_with_a_faint_tail, 2),
    (rows.trend_on_large_inputs, 2),
    (rows.rows_with_a_rare_feature, 2),
    (dependent.correlated_sum, 1),
    (dependent.correlated_polynomial, 1),
    (dependent.far_cluster, 1),
    (dependent.narrow_mode, 1),
    (dependent.heavy_joint_tails, 1),
    (strips.strip_in_the_truth, 1),
    (strips.oblique_strip_in_the_truth, 1),
    (strips.bump_in_the_truth, 1),
]
_TURNS = [family for turn in range(max(n for _, n in FAMILIES)) for family, share in FAMILIES if turn < share]


def family_of(seed):
    """The first seeds take each family once."""
    return _TURNS[seed % len(_TURNS)]


def draw(seed):
    rng = np.random.default_rng(seed)
    with mp.workdps(BUILDING_DIGITS):
        known = family_of(seed)(rng)
        return Draw(known, choose_questions(rng, known))
