"""Attention with a pair representation (equations 5 and 7), in two mathematically equal forms.

Queries, keys and values have shape (rows, heads, tokens, head width); P has shape (rows, heads, tokens, tokens).
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

# cuDNN is excluded because it builds an execution plan for each new shape.
_FUSED_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class DensePairState(NamedTuple):
    """Pˡ = Pˡ⁻¹ + QKᵀ/√d, stored in full. It is both the new pair representation and the attention logits."""

    logits: Tensor

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, PairState]:
        """Return the attention-weighted `values`, and the pair state updated with `queries` and `keys`."""
        operands = self.logits.flatten(0, 1), queries.flatten(0, 1), keys.flatten(0, 1).mT
        logits = torch.baddbmm(*operands, alpha=queries.shape[-1] ** -0.5).view_as(self.logits)
        # An explicit dtype stops autocast from saving a float32 copy in each layer.
        return logits.softmax(-1, dtype=logits.dtype) @ values, DensePairState(logits)

    def to_dense(self) -> Tensor:
        """Return P."""
        return self.logits


class FactorizedPairState(NamedTuple):
    """Pˡ = P⁰ + [Q¹…Qˡ][K¹…Kˡ]ᵀ/√d, which a fused kernel evaluates without a pair tensor for each layer."""

    bias: Tensor
    queries: Tensor
    keys: Tensor

    @classmethod
    def from_bias(cls, bias: Tensor) -> Self:
        """Return the state before the first layer, where P is `bias`."""
        empty = bias.new_empty(*bias.shape[:-1], 0)
        return cls(bias, empty, empty)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, PairState]:
        """Return the attention-weighted `values`, and the pair state updated with `queries` and `keys`."""
        queries = torch.cat([self.queries, queries * queries.shape[-1] ** -0.5], -1)
        keys = torch.cat([self.keys, keys], -1)
        with sdpa_kernel(_FUSED_BACKENDS):
            attended = scaled_dot_product_attention(queries, keys, values, self.bias, scale=1.0)
        return attended, FactorizedPairState(self.bias, queries, keys)

    def to_dense(self) -> Tensor:
        """Return P."""
        return self.bias + self.queries @ self.keys.mT


PairState = DensePairState | FactorizedPairState
