"""The SE(3)-invariant transformer over atoms and their pairs (equations 1–7)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ocnet.model.config import EncoderConfig, InputColumns
from ocnet.model.data.batch import Batch
from ocnet.model.nn.attention import DensePairState, FactorizedPairState, PairState
from ocnet.model.nn.blocks import Linear, build_mlp
from ocnet.model.nn.embedding import AtomEmbedding, PairEmbedding
from ocnet.model.samples import SOLVENT


class Encoding(NamedTuple):
    """The outputs of the encoder."""

    molecule: Tensor  # (rows, width)
    atoms: Tensor  # (rows, atoms, width)
    pairs: PairState  # over all tokens


class EncoderLayer(nn.Module):
    """x ← x + softmax(QKᵀ/√d + P)·V·Wₒ (5);  x ← x + MLP(x) (6);  P ← P + QKᵀ/√d (7). Pre-norm."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.attention_norm = nn.LayerNorm(config.width)
        self.to_qkv = Linear(config.width, 3 * config.width)
        self.from_heads = Linear(config.width, config.width)
        self.mlp_norm = nn.LayerNorm(config.width)
        self.mlp = build_mlp(config.width, config.feed_forward, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, pairs: PairState) -> tuple[Tensor, PairState]:
        qkv = self.to_qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        attended, pairs = pairs.attend(*(part.transpose(1, 2) for part in qkv.unbind(2)))
        x = x + self.dropout(self.from_heads(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(self.mlp_norm(x))), pairs


class Encoder(nn.Module):
    """The embeddings and the stack of layers. `fused_attention` selects the form of the pair state."""

    def __init__(self, config: EncoderConfig, inputs: InputColumns) -> None:
        super().__init__()
        self.config = config
        self.fused_attention = False
        self.atoms = AtomEmbedding(config, inputs)
        self.pairs = PairEmbedding(config)
        self.first_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.layers))
        self.last_norm = nn.LayerNorm(config.width)

    def forward(self, batch: Batch) -> Encoding:
        tokens = self.atoms.tokenize(batch.elements)
        one_hot_tokens = (
            tokens[..., None] == torch.arange(len(self.atoms.token_vectors), device=tokens.device)
        ).float()
        x = self.atoms(batch, one_hot_tokens)
        bias, neighbor_term = self.pairs(batch, one_hot_tokens)
        x = self.dropout(self.first_norm(x if neighbor_term is None else x + neighbor_term))
        pairs = FactorizedPairState.from_bias(bias) if self.fused_attention else DensePairState(bias)
        for layer in self.layers:
            x, pairs = layer(x, pairs)
        x = self.last_norm(x)

        molecule, atoms = x[:, 0], x[:, self.atoms.prefix_length :]
        if self.config.pooled:
            solute = ((batch.elements != 0) & (batch.parts < SOLVENT))[..., None]
            molecule = molecule + (atoms * solute).sum(1) / solute.sum(1)
        return Encoding(molecule, atoms, pairs)
