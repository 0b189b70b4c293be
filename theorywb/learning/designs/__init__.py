"""Designs: training inputs that are chosen, and not drawn at random. `model.designs` reads what the user asks for.

Read `base` first, which says what every design supplies. Then read `errors`, which computes the errors of any points,
and `study`, which joins the two for `curve` and `samples`.

These modules make the points.

    choose            makes the design that was asked for
    fixed             the grid, Sobol points and the user's own, from `quantiles`, `cube`, `conditional` and `rows`
    greedy            each next point where the posterior variance is largest, among the points of `candidates`
    optimal           the least mean variance, from the searches in `exchange` and `descent`
    objective         that mean with its gradient, for which `kernel_slopes` differentiates the kernel
    support           keeps the points of a search within the support

These compute the errors of given points.

    posterior         the posterior at several n at once, for a `learner` whose true function may be `labelled` rows
    precision         decides when doubles do not suffice, and the posterior of `precise` is needed
    rules             quadrature rules for the test inputs
    line_average      the mean error in one dimension; `averages` has it for several, and for rows of data
    largest           the largest error on a bounded line or over rows; `largest_in_space` has it for several dimensions
    effort            limits the work of those means and searches

These answer the user's question.

    best_ridge        the ridge with the least error on a true function
    smallest_size     the smallest design that reaches a target
    theory_of_design  the quantities of the theory in a curve for a design
"""
