"""Fine-tuning. `defaults`, `ensemble` and `calibrate` need only torch, NumPy and safetensors.

- `defaults`: resolves unset settings from the data set.
- `parent`: the checkpoint that training starts from.
- `ensemble`: trains the networks.
- `calibrate`: fits the Gaussian process and the intervals.
- `scores`: error metrics.
- `tree_baseline`: boosted trees, for comparison.
- `held_out`: scores and predictions for the rows that were not trained on.
"""

__all__ = ["calibrate", "defaults", "ensemble", "held_out", "parent", "scores", "tree_baseline"]
