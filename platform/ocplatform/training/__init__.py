"""Training on Ray around `ocnet`'s one training loop.

- `finetuning`: the fine-tuning run that the command and the stages share.
- `selection`: the rows that are current enough to train on.
- `set_targets`: ingested values as targets of pretraining.
- `shards`: the `features` table as shards for pretraining.
- `pyfunc`: the loader of registered models. Its import path is stored in them.
- `distributed`: Ray Train and Ray tasks.
- `tuning`: Ray Tune.
"""

__all__ = ["distributed", "finetuning", "pyfunc", "selection", "set_targets", "shards", "tuning"]
