"""The interface of training objectives, and regression."""

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from ocnet.model.data.batch import Batch
from ocnet.model.nn.network import Network

COMPUTED_VALUES = ("atom_values", "molecule_values")
# In standard deviations. Typical residuals are larger, so the loss is effectively the mean absolute error.
_SMOOTH_L1_BETA = 0.02


class Objective(nn.Module):
    """A network and its loss. Losses are per sample, so a batch can be split between workers in any way."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def corrupt(self, batch: Batch, rng: torch.Generator) -> Batch:
        """Return the network's inputs: `batch` with masking and noise drawn from `rng`."""
        raise NotImplementedError

    def forward(self, inputs: Batch, reference: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss and the reported error, each (rows,), for the corrupted `inputs` of `reference`."""
        raise NotImplementedError


class Regression(Objective):
    """Fits the targets. The reported error is the MAE in standard deviations, with missing targets counted as zero.

    A fraction `drop_computed` of the samples has its positions and tight-binding values masked, so that the same
    weights also predict from the molecular graph alone. A target that is a bound adds loss only where it is violated.
    """

    def __init__(self, network: Network, drop_computed: float = 0.0) -> None:
        super().__init__(network)
        assert network.head is not None, "`network` must have targets"
        self.deviation: Tensor
        self.register_buffer("deviation", network.head.scaler.deviation.clone(), persistent=False)
        self.drop_computed = drop_computed

    def corrupt(self, batch: Batch, rng: torch.Generator) -> Batch:
        if not self.drop_computed:
            return batch
        row_mask = sample_row_mask(batch, self.drop_computed, rng)
        return batch.mask_inputs(row_mask, "positions_angstrom", *COMPUTED_VALUES)

    def forward(self, inputs: Batch, reference: Batch) -> tuple[Tensor, Tensor]:
        value, spread, _ = self.network(inputs)
        is_labeled = reference.targets.isfinite()
        residual = value - reference.targets
        is_within_bound = residual * reference.bounds > 0
        residual = residual.where(is_labeled & ~is_within_bound, 0) / self.deviation
        spread = spread / self.deviation
        value_loss = compute_smooth_l1(residual)
        # The negative log-likelihood of a Laplace distribution, minimal where the spread is the mean absolute error.
        spread_loss = (residual.detach().abs() + 1e-3) / spread + spread.log()
        weights = reference.weights.where(is_labeled, 0)
        is_exact = is_labeled & (reference.bounds == 0)
        return (weights * value_loss + 0.1 * is_exact * spread_loss).mean(1), (weights * residual.abs()).mean(1)


def compute_smooth_l1(residual: Tensor) -> Tensor:
    """Return the elementwise smooth L1 loss of a standardized `residual`."""
    return smooth_l1_loss(residual, torch.zeros_like(residual), reduction="none", beta=_SMOOTH_L1_BETA)


def sample_row_mask(batch: Batch, fraction: float, rng: torch.Generator) -> Tensor:
    """Return a mask, drawn from `rng`, that selects each row of `batch` with probability `fraction`."""
    return torch.rand(len(batch.elements), generator=rng, device=rng.device) < fraction
