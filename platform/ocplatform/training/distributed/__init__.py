"""Training on Ray workers.

- `trainer`: a function on Ray Train's workers, with reports and checkpoints.
- `process_group`: the rendezvous of those workers.
- `pretraining`: the function that the `pretrain` stage runs on them.
- `ensemble`: the members of a fine-tuned ensemble as Ray tasks.
"""

__all__ = ["ensemble", "pretraining", "trainer"]
