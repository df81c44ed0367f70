"""Batching of packed samples.

- `bucketing`: assignment of samples to batches by atom count.
- `batch`: padded tensors, collated on the device.
- `paths`: bond-path codes of atom pairs.
- `stream`: the resumable batch sequence of a training run.
"""

__all__ = ["batch", "bucketing", "paths", "stream"]
