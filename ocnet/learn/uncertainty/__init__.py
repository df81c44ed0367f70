"""The Gaussian process that is blended with the networks, and the uncertainty of the blend.

- `reference_set`: fingerprints and descriptors of the training rows.
- `cholesky`: a linear solver that stores half of its matrix.
- `gaussian_process`: regression on the reference set.
- `component_predictions`: the outputs of the networks and the Gaussian process before blending.
- `calibration`: blend weights and conformal 90% intervals.
- `ranking`: the probability that a prediction meets a goal.
"""

__all__ = ["ranking"]
