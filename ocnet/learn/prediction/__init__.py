"""Inference with a calibrated model.

- `predictor`: the model, and its directory on disk.
- `request`: the models and options of one call.
- `extrapolation`: estimates for polymers and unseen metals.
- `table`: the result table of one or more models.
- `couplings`: the learned correction of tight-binding couplings.
"""

__all__ = ["couplings", "predictor", "request", "table"]
