"""The initial representations of atoms and of pairs (equations 1–4)."""

import math
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from ocnet.model.config import EncoderConfig, InputColumns
from ocnet.model.data.batch import Batch
from ocnet.model.data.paths import CENTER, PATH_CODE_COUNT
from ocnet.model.nn.blocks import Linear, ValueEmbedding
from ocnet.model.samples import PARTNER, SOLVENT

# Tokens. The vocabulary's elements follow these.
PAD, CLS, END, UNKNOWN, MASK = SPECIAL_TOKENS = range(5)
MASKED_ELEMENT = 127  # the value in `Batch.elements` of an atom masked in pretraining


class AtomEmbedding(nn.Module):
    """x⁰: one vector for each token, plus those of the atom's types and values if the network reads any."""

    token_of_element: Tensor
    type_offsets: Tensor

    def __init__(self, config: EncoderConfig, inputs: InputColumns) -> None:
        super().__init__()
        self.prefix_length = 1 + config.end_token
        tokens = torch.full((MASKED_ELEMENT + 1,), UNKNOWN)
        tokens[list(config.elements)] = len(SPECIAL_TOKENS) + torch.arange(len(config.elements))
        tokens[0], tokens[MASKED_ELEMENT] = PAD, MASK
        self.register_buffer("token_of_element", tokens, persistent=False)
        self.token_vectors = nn.Parameter(0.02 * torch.randn(len(SPECIAL_TOKENS) + len(config.elements), config.width))

        # Membership of a solvent or further component is one more categorical column.
        *offsets, type_count = accumulate((0, *inputs.atom_types, 2))
        self.register_buffer("type_offsets", torch.tensor(offsets), persistent=False)
        self.type_vectors = nn.Parameter(0.02 * torch.randn(type_count, config.width)) if inputs.atom_types else None
        # Initialized to zero: pretraining masks these inputs, and they must not perturb a pretrained encoder.
        self.values = (
            ValueEmbedding(len(inputs.atom_values), config.width, init_scale=0) if inputs.atom_values else None
        )

    def tokenize(self, elements: Tensor) -> Tensor:
        """Return the tokens (rows, tokens) of `elements`: CLS, the end token if configured, then the atoms."""
        prefix = torch.arange(CLS, CLS + self.prefix_length, device=elements.device).expand(len(elements), -1)
        return torch.cat([prefix, self.token_of_element[elements.long()]], 1)

    def forward(self, batch: Batch, one_hot_tokens: Tensor) -> Tensor:
        # One-hot products, because the backward pass of a lookup is slow when many atoms have the same index.
        terms = []
        if self.type_vectors is not None:
            types = torch.cat([batch.atom_types, batch.parts[..., None] >= SOLVENT], -1) + self.type_offsets
            multi_hot = one_hot_tokens.new_zeros(*types.shape[:2], len(self.type_vectors)).scatter_(-1, types, 1.0)
            terms.append(multi_hot * (batch.elements != MASKED_ELEMENT)[..., None] @ self.type_vectors)
        if self.values is not None:
            terms.append(self.values(batch.atom_values))
        x = (one_hot_tokens @ self.token_vectors).float()
        for term in terms:
            x = x + pad(term, (0, 0, self.prefix_length, 0))
        return x


class PairEmbedding(nn.Module):
    """P⁰ = MLP(Gaussians(aᵢⱼ·Dᵢⱼ + bᵢⱼ)), with a and b set by the two elements, and zero between blocks.

    With `bonds`, the MLP also reads each pair's path code, and the sum of each atom's hidden pair vectors is added
    to that atom: attention computes averages, so it cannot count neighbors.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        token_count, gaussians = len(SPECIAL_TOKENS) + len(config.elements), config.gaussians
        self.scale = nn.Parameter(torch.ones(token_count, token_count))
        self.shift = nn.Parameter(torch.zeros(token_count, token_count))
        # From 1 to 16 Å, narrow at bond lengths and wide at long range.
        centers = torch.logspace(0, 4, gaussians, base=2)
        self.centers = nn.Parameter(centers)
        self.widths = nn.Parameter(centers * max(0.08, 3 / gaussians))
        self.hidden = Linear(gaussians, gaussians)
        self.to_heads = Linear(gaussians, config.heads)
        self.path_vectors = nn.Parameter(torch.randn(PATH_CODE_COUNT, gaussians)) if config.bonds else None
        self.to_atoms = Linear(gaussians, config.width, bias=False) if config.bonds else None

    def forward(self, batch: Batch, one_hot_tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return P⁰ (rows, heads, tokens, tokens), with −∞ for padded keys, and the neighbor term of x⁰."""
        prefix_length = one_hot_tokens.shape[1] - batch.elements.shape[1]
        is_token = one_hot_tokens[..., PAD] == 0
        blocks = pad(batch.parts, (prefix_length, 0)).clamp(min=PARTNER)
        same_block = blocks[:, :, None] == blocks[:, None]

        distances = compute_distance_matrix(_prepend_centers(batch, prefix_length))
        hidden = self.hidden(self._expand_gaussians(distances, one_hot_tokens))
        if self.path_vectors is not None:
            codes = pad(batch.paths, (prefix_length, 0, prefix_length, 0), value=CENTER)
            one_hot = codes[..., None] == torch.arange(PATH_CODE_COUNT, dtype=codes.dtype, device=codes.device)
            hidden = hidden + one_hot.to(hidden.dtype) @ self.path_vectors
        hidden = gelu(hidden)

        bias = self.to_heads(hidden).permute(0, 3, 1, 2).contiguous() * same_block[:, None]
        bias = bias.masked_fill(~is_token[:, None, None], -math.inf)
        if self.to_atoms is None:
            return bias, None
        neighbors = (same_block & is_token[:, None]).to(hidden.dtype)
        return bias, self.to_atoms((neighbors[:, :, None] @ hidden)[:, :, 0] / 256)

    def _expand_gaussians(self, distances: Tensor, one_hot_tokens: Tensor) -> Tensor:
        """Return unit-height Gaussians (rows, tokens, tokens, gaussians), which vanish for a NaN distance."""
        with torch.autocast(distances.device.type, enabled=False):
            scale, shift = (one_hot_tokens @ table @ one_hot_tokens.mT for table in (self.scale, self.shift))
            transformed = (scale * distances.nan_to_num(0) + shift).masked_fill(distances.isnan(), -1e4)
            inverse_width = math.sqrt(0.5) / (self.widths.abs() + 1e-5)
            return _Gaussian.apply(torch.addcmul(-self.centers * inverse_width, transformed[..., None], inverse_width))


class _Gaussian(torch.autograd.Function):
    """exp(−z²) as one autograd node on the network's largest tensor, clamped to avoid slow subnormal numbers."""

    @staticmethod
    def forward(context: Any, z: Tensor) -> Tensor:
        gaussian = (z * z).clamp_(max=40).neg_().exp_()
        context.save_for_backward(z, gaussian)
        return gaussian

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        z, gaussian = context.saved_tensors
        return (gradient * gaussian).mul_(z).mul_(-2)


def _prepend_centers(batch: Batch, prefix_length: int) -> Tensor:
    """Return the positions of all tokens, with the prefix tokens at the centroid of the molecule or dimer."""
    solute = ((batch.elements != 0) & (batch.parts < SOLVENT))[..., None]
    center = batch.positions_angstrom.where(solute, 0).sum(1, keepdim=True) / solute.sum(1, keepdim=True)
    return torch.cat([center.expand(-1, prefix_length, -1), batch.positions_angstrom], 1)


def compute_distance_matrix(positions: Tensor) -> Tensor:
    """Return the distances (rows, atoms, atoms) between `positions` (rows, atoms, 3)."""
    # Differences avoid the cancellation error of the faster expansion a² + b² − 2ab.
    axes = positions.mT.contiguous()
    return (axes[..., None] - axes[..., None, :]).square().sum(1).sqrt()
