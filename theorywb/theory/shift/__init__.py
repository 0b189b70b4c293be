"""The theory's errors under test inputs that are distributed differently from the training inputs.

Let f be the density of the training inputs and g that of the test inputs. If every input were observed with the
precision μ = z·f, the posterior variance would be v_z(x) = K(x, x) − ⟨k_x, (I + K_μ)⁻¹k_x⟩_μ. Its mean under g is
T(z), which takes the place that D′(z) has when g = f.

Read `errors.py` first. It gives T and the bias for a true function from ever finer *stages*, each of which is a best
computation with its rivals (`modes.py`). The stages come from `line.py` for one input, `product.py` for a product of
such problems, `rows.py` for rows of data, and `landmarks.py` for everything else, which `quadrature.py` improves on in
two and three dimensions. `extrapolation.py` continues T beyond the z that double precision reaches.
"""
