"""Where a formula is not smooth, where it changes quickly, and how large it gets, read from enclosures, not samples.

A narrow feature can lie between any fixed points. An *enclosure*, an interval that holds all the values of a formula on
a box, cannot miss it. `formulas.enclosure` computes enclosures, and this package searches with them.

Read `zeros` first: it isolates the roots of a formula of one variable. On that rest `survey` (breaks, peaks and the
supremum along one variable), `curves` (the kinks of a kernel in the plane), `signs` and `box_supremum`. These work in
ball arithmetic. A callable has no formula, so `edges` samples it.

`cover` integrates a `line_function` on a `mesh` whose panels start from the `sites` of its features, with the Gauss
rules of `quadrature`. In several inputs, `partition` cuts one of the `charts` into cells by the fast enclosures of
`ranges`, and `cubature` integrates by drawing points from those cells. These integrals are estimates, not proofs.
"""
