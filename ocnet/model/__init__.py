"""The 3D transformer and its training loop, on packed arrays. Needs only torch, NumPy and safetensors.

- `config`: network shapes, presets and training settings.
- `samples`, `examples`: inputs, and inputs with targets.
- `transfer`: network initialization, optionally from a parent.
- `objectives`, `loop`: losses and the training loop.
- `inference`: prediction with an ensemble.
- `checkpoint`, `tensor_names`, `unimol`: storage formats.
- `device`: device selection, streams and seeding.
- `data`, `nn`, `training`: batching, layers and the optimizer step.
"""

__all__ = [
    "checkpoint",
    "config",
    "device",
    "examples",
    "inference",
    "loop",
    "objectives",
    "samples",
    "transfer",
    "unimol",
]
