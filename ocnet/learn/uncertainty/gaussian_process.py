"""A Gaussian process on fingerprints and descriptors. Its errors differ from a network's, so a blend beats both.

With T the Tanimoto similarity and R(s) = 1 / (1 + ‖(x − x′)·s‖²) a rational quadratic kernel on the descriptors,

    k = w₀·T + w₁·R(s₁) + w₂·T·R(s₂) + w₃·T³·R(s₂)

All targets share the inverse length scales s; each has its own weights w and noise variance. It runs on the CPU.

The stored coefficients α = (K + σ²I)⁻¹y would give back the training values y exactly, and users share models. So
the solve uses y plus random noise (dither), and only that sum can be reconstructed.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.learn.uncertainty.cholesky import solve_from_panels
from ocnet.learn.uncertainty.reference_set import TrainingReferenceSet

# Fitting takes time cubic, and memory quadratic, in the row count.
MAX_ROW_COUNT = 20_000
CHUNK_SIZE = 256
_PANEL_ROW_COUNT = 512
_TERM_COUNT = 4
_NEIGHBORHOOD_SIZE, _NEIGHBORHOOD_COUNT, _STEP_COUNT = 768, 12, 60
_LEARNING_RATE, _INITIAL_LOG_WEIGHT = 0.12, -1.5
_MIN_NOISE_VARIANCE = 2e-3
_DITHER_FRACTION = 0.5  # of the fitted noise's standard deviation


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """The posterior mean. Prediction also needs the reference set that it was fitted on."""

    scales: Array  # (2, columns)
    weights: Array  # (targets, terms)
    coefficients: Array  # (reference rows, targets)
    mean: Array  # (targets,)

    @classmethod
    def fit(
        cls,
        reference_set: TrainingReferenceSet,
        targets: Array,
        column_mask: BoolArray,
        row_weights: Array | None = None,
    ) -> Self:
        """Optimize the hyperparameters and solve for the coefficients.

        Args:
            reference_set: The training inputs.
            targets: (reference rows, targets) with NaN where missing.
            column_mask: The descriptor columns to use.
            row_weights: (reference rows,) with a mean near 1. A row's noise variance is divided by its weight.
        """
        masked = np.ma.masked_invalid(targets)
        mean, deviation = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0) + 1e-12
        values = torch.tensor((targets - mean) / deviation, dtype=torch.float32)
        noise_factors = (
            torch.ones(len(values)) if row_weights is None else 1 / torch.tensor(row_weights).float().clamp(min=1e-6)
        )
        scales, weights, unit_noise = _optimize_hyperparameters(
            reference_set, values, torch.tensor(column_mask), noise_factors
        )
        noise_variances = unit_noise[:, None] * noise_factors + _MIN_NOISE_VARIANCE
        # Salted, since the same noise at two scales in a model's two modes could be eliminated.
        unit_dither = torch.from_numpy(sample_dither(targets, salt=column_mask.tobytes())).float()
        coefficients = torch.zeros_like(values)
        for target, column in enumerate(values.T):
            rows = column.isfinite().nonzero()[:, 0]
            dither = _DITHER_FRACTION * noise_variances[target, rows].sqrt() * unit_dither[rows, target]
            panels = _iter_covariance_panels(reference_set, rows, scales, weights[target], noise_variances[target])
            coefficients[rows, target] = solve_from_panels(panels, column[rows] + dither)
        return cls(scales.numpy(), weights.numpy(), coefficients.numpy() * deviation.astype(np.float32), mean)

    def predict(self, reference_set: TrainingReferenceSet, similarity: Tensor, descriptors: Array) -> Array:
        """Return (new rows, targets) from the rows' `similarity` to `reference_set` and standardized `descriptors`."""
        reference_descriptors, new_descriptors, scales, weights, coefficients = (
            torch.from_numpy(array).float()
            for array in (reference_set.descriptors, descriptors, self.scales, self.weights, self.coefficients)
        )
        terms = _compute_kernel_terms(similarity, reference_descriptors, new_descriptors, scales)
        term_sums = torch.stack([term.T @ coefficients for term in terms], dim=-1)
        return self.mean + (term_sums * weights).sum(-1).numpy()


def sample_dither(values: Array, salt: bytes = b"") -> Array:
    """Return standard normal noise of the shape of `values`. Its seed is a hash of `values` and `salt`."""
    seed = int.from_bytes(hashlib.sha256(values.tobytes() + salt).digest())
    return np.random.default_rng(seed).standard_normal(values.shape)


def _compute_kernel_terms(similarity: Tensor, first: Tensor, second: Tensor, scales: Tensor) -> list[Tensor]:
    descriptor_term = _compute_rational_quadratic(first * scales[0], second * scales[0])
    product_term = similarity * _compute_rational_quadratic(first * scales[1], second * scales[1])
    return [similarity, descriptor_term, product_term, product_term * similarity.square()]


def _compute_rational_quadratic(first: Tensor, second: Tensor) -> Tensor:
    denominators = (1 + first.square().sum(1, keepdim=True)) + second.square().sum(1)
    return denominators.addmm_(first, second.T, alpha=-2).reciprocal_()


def _iter_covariance_panels(
    reference_set: TrainingReferenceSet, rows: Tensor, scales: Tensor, weights: Tensor, noise_variances: Tensor
) -> Iterator[Tensor]:
    """Yield the lower triangle of the covariance among `rows`, in the row blocks that `solve_from_panels` takes."""
    descriptors = torch.from_numpy(reference_set.descriptors).float()
    for start in range(0, len(rows), _PANEL_ROW_COUNT):
        panel_rows, columns = rows[start : start + _PANEL_ROW_COUNT], rows[: start + _PANEL_ROW_COUNT]
        similarity = reference_set.compute_similarity(reference_set.get_fingerprints(panel_rows.numpy()))[columns]
        terms = _compute_kernel_terms(similarity, descriptors[columns], descriptors[panel_rows], scales)
        panel = torch.zeros(len(panel_rows), len(columns))
        for weight, term in zip(weights.tolist(), terms, strict=True):
            panel.add_(term.T, alpha=weight)
        panel[:, start:].diagonal().add_(noise_variances[panel_rows])
        yield panel


def _optimize_hyperparameters(
    reference_set: TrainingReferenceSet, values: Tensor, column_mask: Tensor, noise_factors: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scales, term weights and noise variances that maximize the marginal likelihood of `values`.

    Each step uses one neighborhood of similar rows, which is as dense as the whole set but cheap to factorize.
    """
    descriptors = torch.from_numpy(reference_set.descriptors).float()
    initial_scales = 0.5 / column_mask.sum().sqrt() * column_mask
    log_scales = torch.zeros(2, len(column_mask), requires_grad=True)
    # The last column is the noise variance.
    log_weights = torch.full((values.shape[1], _TERM_COUNT + 1), _INITIAL_LOG_WEIGHT, requires_grad=True)
    optimizer = torch.optim.Adam([log_scales, log_weights], lr=_LEARNING_RATE, betas=(0.8, 0.99))
    neighborhoods = _sample_neighborhoods(reference_set)
    for step in range(_STEP_COUNT):
        rows, similarity = neighborhoods[step % len(neighborhoods)]
        scales, weights = initial_scales * log_scales.exp(), log_weights.exp()
        terms = torch.stack(_compute_kernel_terms(similarity, descriptors[rows], descriptors[rows], scales))
        covariances = torch.einsum("tk,kij->tij", weights[:, :_TERM_COUNT], terms)
        covariances = covariances + torch.diag_embed(weights[:, -1:] * noise_factors[rows] + _MIN_NOISE_VARIANCE)
        gradients = torch.stack([*map(_compute_likelihood_gradient, covariances.detach(), values[rows].T, strict=True)])
        prior = log_scales.square().sum() + 0.2 * (log_weights - _INITIAL_LOG_WEIGHT).square().sum()
        optimizer.zero_grad()
        ((gradients * covariances).sum() + prior * len(rows) / len(reference_set)).backward()
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * (1 - step / _STEP_COUNT))
        optimizer.step()
    weights = log_weights.detach().exp()
    return initial_scales * log_scales.detach().exp(), weights[:, :_TERM_COUNT], weights[:, -1]


def _compute_likelihood_gradient(covariance: Tensor, values: Tensor) -> Tensor:
    """Return ∂(−2·log likelihood)/∂K = K⁻¹ − ααᵀ with α = K⁻¹y, and zero where `values` is missing."""
    has_value = values.isfinite()
    pair_mask = has_value[:, None] & has_value
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance * pair_mask + torch.diag(~has_value))) * pair_mask
    alpha = inverse @ values.nan_to_num(0)
    return inverse - alpha[:, None] * alpha


def _sample_neighborhoods(reference_set: TrainingReferenceSet) -> list[tuple[Tensor, Tensor]]:
    """Return the rows nearest to each of a few random anchor rows, with their similarity matrix."""

    def compute_similarity(rows: IntArray) -> Tensor:
        return reference_set.compute_similarity(reference_set.get_fingerprints(rows))

    anchor_count = _NEIGHBORHOOD_COUNT if len(reference_set) > _NEIGHBORHOOD_SIZE else 1
    anchors = np.random.default_rng(0).permutation(len(reference_set))[:anchor_count]
    nearest = compute_similarity(anchors).T.argsort(descending=True, stable=True)[:, :_NEIGHBORHOOD_SIZE]
    return [(rows, compute_similarity(rows.numpy())[rows]) for rows in nearest]
