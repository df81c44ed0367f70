"""Hyperparameter search.

- `space`: the search space and its validation.
- `sweep`: trials on Ray Tune, recorded in MLflow.
"""

__all__ = ["space", "sweep"]
