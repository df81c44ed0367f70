"""The parts of a training step.

- `learner`: one worker's weights and their update.
- `optimizers`: AdamW and Muon.
- `cuda_graphs`: capture and replay of a step.
- `pretraining`: the two pretraining objectives.
"""

__all__ = ["learner", "pretraining"]
