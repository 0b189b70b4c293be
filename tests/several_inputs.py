"""Pieces of problems in several inputs, for the tests of the survey and of the general solver."""

UNIT = "uniform(0, 1)"
FAINT_KERNEL = "1e-20*se(3)"  # which learns nothing, so that the bias is the function's mean square


def assert_covers(found, truth, widest, known_to=0.0):
    """The error covers the truth, where a standard error counts four times, and is below a share `widest` of it."""
    errors = 4 if found.error_kind == "standard_error" else 1
    assert abs(found.value - truth) <= errors * found.error + known_to * truth
    assert found.error <= widest * truth


def squared_distance(dim, centre=0):
    return "(" + " + ".join(f"(x{i} - {centre})^2" for i in range(1, dim + 1)) + ")"
