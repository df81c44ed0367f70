"""Machine learning on molecules: from a user's table to a calibrated model, and from a model to predictions.

- `settings`: the settings of fine-tuning.
- `targets`: learned properties, their transforms and their bounds.
- `measurements`: units and physical ranges of values in users' tables.
- `metadata`: what a model predicts and from which inputs (`card.json`).
- `shipped`: the models in `weights/`, and model lookup by name.
- `features`: molecules, dimers and solvents as network inputs.
- `data`: training data sets and their splits.
- `uncertainty`: the Gaussian process, prediction intervals and goal probabilities.
- `prediction`: loading and running a calibrated model.
- `training`: training, calibrating and scoring an ensemble.
"""

__all__ = [
    "data",
    "features",
    "measurements",
    "metadata",
    "prediction",
    "settings",
    "shipped",
    "targets",
    "training",
    "uncertainty",
]
