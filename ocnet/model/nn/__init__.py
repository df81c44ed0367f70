"""The layers of the network.

- `embedding`: initial atom and pair representations (equations 1–4).
- `attention`, `encoder`: the transformer (equations 5–7).
- `network`: the encoder with its property head (equations 8 and 9).
- `blocks`: linear layers, scalers and value embeddings.
"""

__all__ = ["blocks", "embedding", "network"]
