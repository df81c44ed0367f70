"""The paper's two pretraining objectives. They own their heads, so the trained network is an encoder alone."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ocnet.model.data.batch import Batch
from ocnet.model.device import seed_generator
from ocnet.model.examples import Examples
from ocnet.model.nn.blocks import Scaler, build_mlp
from ocnet.model.nn.embedding import MASKED_ELEMENT, compute_distance_matrix
from ocnet.model.nn.network import Network
from ocnet.model.objectives import COMPUTED_VALUES, Objective, compute_smooth_l1, sample_row_mask

MASKED_FRACTION = 0.15
NOISE_ANGSTROM = 1.0
ELEMENT_WEIGHT, POSITION_WEIGHT, DISTANCE_WEIGHT = 1.0, 5.0, 10.0
DISTANCE_SCALE_ANGSTROM = 4.0


class AtomRecovery(Objective):
    """Phase 1: mask and displace some atoms; recover elements, positions and distances."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        config = network.config.encoder
        with seed_generator(0):
            self.element_head = build_mlp(config.width, config.width, len(network.encoder.atoms.token_vectors))
            self.pair_head = nn.Sequential(
                nn.LayerNorm(config.heads), build_mlp(config.heads, max(32, config.heads), 2)
            )

    def corrupt(self, batch: Batch, rng: torch.Generator) -> Batch:
        is_atom = batch.elements != 0
        uniform = torch.rand(is_atom.shape, generator=rng, device=rng.device).masked_fill(~is_atom, math.inf)
        masked = (uniform < MASKED_FRACTION) | (uniform == uniform.amin(1, keepdim=True))
        noise = NOISE_ANGSTROM * (2 * torch.rand((*is_atom.shape, 3), generator=rng, device=rng.device) - 1)
        return batch.mask_inputs(is_atom[:, 0], *COMPUTED_VALUES)._replace(
            elements=batch.elements.masked_fill(masked, MASKED_ELEMENT),
            positions_angstrom=batch.positions_angstrom + masked[..., None] * noise,
        )

    def recover(self, inputs: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the token logits, positions and distances predicted from `inputs`.

        An atom moves along the directions to the others, rᵢ + Σⱼ cᵢⱼ·(rᵢ − rⱼ)/(1 Å + Dᵢⱼ)², with each c read from
        the invariant pair representation. The positions are therefore equivariant.
        """
        encoding = self.network.encoder(inputs)
        prefix_length, is_atom = self.network.encoder.atoms.prefix_length, inputs.elements != 0
        pairs = encoding.pairs.to_dense()[..., prefix_length:, prefix_length:].masked_fill(~is_atom[:, None, None], 0)
        coefficients, corrections = self.pair_head(pairs.permute(0, 2, 3, 1)).float().unbind(-1)
        positions = inputs.positions_angstrom.nan_to_num(0)
        distances = compute_distance_matrix(positions)
        coefficients = coefficients * is_atom[:, None] / (1 + distances).square()
        moved = positions + (coefficients[..., None] * (positions[:, :, None] - positions[:, None])).sum(2)
        return self.element_head(encoding.atoms).float(), moved, distances + (corrections + corrections.mT) / 2

    def forward(self, inputs: Batch, reference: Batch) -> tuple[Tensor, Tensor]:
        logits, positions, distances = self.recover(inputs)
        masked, is_atom = inputs.elements == MASKED_ELEMENT, reference.elements != 0
        tokens = self.network.encoder.atoms.token_of_element[reference.elements.long()]
        element_loss = cross_entropy(logits.flatten(0, 1), tokens.flatten(), reduction="none").view_as(masked)
        position_residual = (positions - reference.positions_angstrom).where(masked[..., None], math.nan)
        distance_residual = (
            distances - compute_distance_matrix(reference.positions_angstrom)
        ) / DISTANCE_SCALE_ANGSTROM
        loss = (
            ELEMENT_WEIGHT * (element_loss * masked).sum(1) / masked.sum(1)
            + POSITION_WEIGHT * _compute_mean_loss(position_residual)
            + DISTANCE_WEIGHT
            * _compute_mean_loss(distance_residual.where(masked[:, :, None] & is_atom[:, None], math.nan))
        )
        return loss, loss


class PropertyRecovery(Objective):
    """Phase 2: from the structure alone, predict the targets and the tight-binding values of molecule and atoms.

    `examples` set the scale of each. A fraction `drop_positions` of the samples has its positions masked.
    """

    def __init__(self, network: Network, examples: Examples, drop_positions: float = 0.0) -> None:
        super().__init__(network)
        self.drop_positions = drop_positions
        samples, width = examples.samples, network.config.encoder.width
        properties = np.hstack([a for a in (examples.targets, samples.molecule_values) if a is not None])
        self.molecule = _Readout(width, properties)
        self.atoms = _Readout(width, samples.atom_values) if samples.atom_values.shape[1] else None

    def corrupt(self, batch: Batch, rng: torch.Generator) -> Batch:
        inputs = batch.mask_inputs(batch.elements[:, 0] != 0, *COMPUTED_VALUES)
        return inputs.mask_inputs(sample_row_mask(batch, self.drop_positions, rng), "positions_angstrom")

    def forward(self, inputs: Batch, reference: Batch) -> tuple[Tensor, Tensor]:
        encoding = self.network.encoder(inputs)
        loss = self.molecule(encoding.molecule, torch.cat([reference.targets, reference.molecule_values], -1))
        if self.atoms is not None:
            padding = (reference.elements == 0)[..., None]
            loss = loss + self.atoms(encoding.atoms, reference.atom_values.masked_fill(padding, math.nan))
        return loss, loss


class _Readout(nn.Module):
    """The loss of an MLP that predicts values standardized with the statistics of `training_values`."""

    def __init__(self, width: int, training_values: np.ndarray) -> None:
        super().__init__()
        self.scaler = Scaler(training_values.shape[1])
        self.scaler.fit(training_values)
        with seed_generator(0):
            self.mlp = build_mlp(width, width, training_values.shape[1])

    def forward(self, vectors: Tensor, values: Tensor) -> Tensor:
        return _compute_mean_loss(self.mlp(vectors).float() - self.scaler(values))


def _compute_mean_loss(residual: Tensor) -> Tensor:
    """Return the mean loss (rows,) over the finite entries of each row."""
    is_finite = residual.isfinite().flatten(1)
    return compute_smooth_l1(residual.flatten(1).where(is_finite, 0)).sum(1) / is_finite.sum(1).clamp(min=1)
