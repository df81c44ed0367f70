"""The model of one column that is refitted on every round: the average of a Gaussian process and randomized trees.

With T the Tanimoto similarity and R = 1 / (1 + ‖(x − x′)·s‖²) on the standardized descriptors x, the kernel is

    k = w₀·T + w₁·R + w₂·T·R + w₃·δ

Unlike the Gaussian process inside a trained model, this one gives a predictive variance. The trees add a variance that
depends on the observed values: it is large near an activity cliff, which is where exploration pays.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor

from ocnet.arrays import Array, BoolArray
from ocnet.design.candidate import Candidate, Fingerprints, compute_similarities, stack_fingerprints

MIN_ROW_COUNT = 3
# Fitting is cubic in the row count. Above these counts it uses a random sample of the rows.
_MAX_ROW_COUNT, _MAX_TUNING_ROW_COUNT = 4000, 500
_MAX_ITERATION_COUNT = 30
_TREE_COUNT = 100
_MIN_BIT_FREQUENCY = 0.02  # The trees ignore rarer fingerprint bits.
_CHUNK_SIZE = 2048
_PRIOR_LOG_WEIGHTS = np.log([0.3, 0.5, 0.3, 0.1])
_PRIOR_PRECISION = 1.0  # of each log weight and log scale
_MIN_NOISE_VARIANCE = 1e-3
_STANDARD_DEVIATIONS_TO_INTERVAL_END = 1.645
_MIN_DOMAIN_SIMILARITY = 0.4


class Surrogate:
    """The posterior of one column.

    Args:
        column: The name of the column.
        candidates: The observed molecules, at least `MIN_ROW_COUNT`.
        values: Their finite values.
        baseline: Another model's predictions for `candidates`, in any linear scale, with NaN where it has none. The
            process then models the residual of a linear fit to them, and `predict` needs the same predictions.
    """

    def __init__(self, column: str, candidates: Sequence[Candidate], values: Array, baseline: Array | None = None):
        self._column = column
        self._baseline_mean = self._slope = 0.0
        if baseline is not None and np.isfinite(baseline).sum() >= MIN_ROW_COUNT:
            self._baseline_mean = float(np.nanmean(baseline))
            centered = np.nan_to_num(baseline - self._baseline_mean)
            self._slope = max(float(centered @ (values - values.mean()) / (centered @ centered + 1e-12)), 0.0)
        residuals = values - self._compute_trend(baseline)
        rows = np.random.default_rng(0).permutation(len(values))[:_MAX_ROW_COUNT]
        candidates = [candidates[row] for row in rows]
        self._mean, self._deviation = residuals.mean(), residuals.std() or max(abs(residuals.mean()), 1.0)
        targets = (residuals[rows] - self._mean) / self._deviation

        self._names = sorted({name for candidate in candidates for name in candidate.descriptors})
        raw = self._collect_descriptors(candidates)
        self._descriptor_means, self._descriptor_deviations = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0) + 0.02
        self._descriptors = self._standardize_descriptors(raw)
        self._fingerprints = stack_fingerprints(candidates)
        similarities = compute_similarities(self._fingerprints, self._fingerprints)
        subset = slice(_MAX_TUNING_ROW_COUNT)
        self._weights, self._scales = _optimize_hyperparameters(
            similarities[subset, subset], self._descriptors[subset], targets[subset]
        )
        covariance = self._compute_covariance(similarities, self._descriptors)
        self._cholesky = np.linalg.cholesky(covariance + (self._weights[3] + _MIN_NOISE_VARIANCE) * np.eye(len(rows)))
        self._coefficients = cho_solve((self._cholesky, True), targets)
        self._is_common_bit = _unpack_bits(self._fingerprints).mean(axis=0) >= _MIN_BIT_FREQUENCY
        forest = ExtraTreesRegressor(_TREE_COUNT, max_features=0.5, random_state=0)
        self._trees = forest.fit(self._build_tree_inputs(self._descriptors, self._fingerprints), targets).estimators_

    def predict(self, candidates: Sequence[Candidate], baseline: Array | None = None) -> pl.DataFrame:
        """Return the column, its 90% interval as `_lo` and `_hi`, and `in_domain` for the non-empty `candidates`."""
        means, variances, max_similarities = np.empty((3, len(candidates)))
        for start in range(0, len(candidates), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            fingerprints = stack_fingerprints(candidates[chunk])
            similarities = compute_similarities(self._fingerprints, fingerprints)
            descriptors = self._standardize_descriptors(self._collect_descriptors(candidates[chunk]))
            covariance = self._compute_covariance(similarities, descriptors)
            inputs = self._build_tree_inputs(descriptors, fingerprints)
            tree_values = np.array([tree.predict(inputs, check_input=False) for tree in self._trees])
            means[chunk] = (self._coefficients @ covariance + tree_values.mean(axis=0)) / 2
            explained = (solve_triangular(self._cholesky, covariance, lower=True, check_finite=False) ** 2).sum(axis=0)
            variances[chunk] = (self._weights.sum() + _MIN_NOISE_VARIANCE - explained) / 2 + tree_values.var(axis=0)
            max_similarities[chunk] = similarities.max(axis=0)
        values = self._mean + self._deviation * means + self._compute_trend(baseline)
        # The hyperparameters are fitted to the same rows, which makes the posterior too narrow when they are few.
        variances *= 1 + (len(self._weights) + len(self._scales)) / min(len(self._coefficients), _MAX_TUNING_ROW_COUNT)
        half_widths = _STANDARD_DEVIATIONS_TO_INTERVAL_END * self._deviation * np.sqrt(variances)
        return pl.DataFrame(
            {
                self._column: values,
                f"{self._column}_lo": values - half_widths,
                f"{self._column}_hi": values + half_widths,
                "in_domain": max_similarities >= _MIN_DOMAIN_SIMILARITY,
            }
        ).with_columns(pl.col(pl.Float64).round_sig_figs(6))

    def _build_tree_inputs(self, descriptors: Array, fingerprints: Fingerprints) -> Array:
        inputs = np.hstack([descriptors, _unpack_bits(fingerprints)[:, self._is_common_bit]])
        return np.ascontiguousarray(inputs, dtype=np.float32)

    def _compute_trend(self, baseline: Array | None) -> Array | float:
        return 0.0 if baseline is None else self._slope * np.nan_to_num(baseline - self._baseline_mean)

    def _collect_descriptors(self, candidates: Sequence[Candidate]) -> Array:
        return np.array([[candidate.descriptors.get(name, np.nan) for name in self._names] for candidate in candidates])

    def _standardize_descriptors(self, raw: Array) -> Array:
        return np.nan_to_num((raw - self._descriptor_means) / self._descriptor_deviations)

    def _compute_covariance(self, similarities: Array, descriptors: Array) -> Array:
        radial = _compute_radial_kernel(self._descriptors * self._scales, descriptors * self._scales)
        return self._weights[0] * similarities + (self._weights[1] + self._weights[2] * similarities) * radial


def _unpack_bits(fingerprints: Fingerprints) -> BoolArray:
    return np.unpackbits(fingerprints.view(np.uint8), axis=1).view(bool)


def _compute_radial_kernel(first: Array, second: Array) -> Array:
    return 1 / (1 + (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T)


def _optimize_hyperparameters(similarities: Array, descriptors: Array, targets: Array) -> tuple[Array, Array]:
    """Return the weights and the inverse length scales of maximum posterior probability."""
    prior_mean = np.append(_PRIOR_LOG_WEIGHTS, np.full(descriptors.shape[1], np.log(0.5 / descriptors.shape[1] ** 0.5)))
    result = minimize(
        _compute_loss,
        prior_mean,
        (prior_mean, similarities, descriptors, targets),
        method="L-BFGS-B",
        jac=True,
        bounds=[(-9, 4)] * len(prior_mean),
        options={"maxiter": _MAX_ITERATION_COUNT},
    )
    return np.exp(result.x[:4]), np.exp(result.x[4:])


def _compute_loss(
    parameters: Array, prior_mean: Array, similarities: Array, descriptors: Array, targets: Array
) -> tuple[float, Array]:
    """Return the negative log posterior of the log weights and log scales in `parameters`, and its gradient."""
    weights, scaled = np.exp(parameters[:4]), descriptors * np.exp(parameters[4:])
    radial, identity = _compute_radial_kernel(scaled, scaled), np.eye(len(targets))
    terms = np.stack([similarities, radial, similarities * radial, identity])
    factor = cho_factor(np.tensordot(weights, terms, 1) + _MIN_NOISE_VARIANCE * identity, check_finite=False)
    inverse = cho_solve(factor, identity, check_finite=False)
    coefficients = inverse @ targets
    offsets = parameters - prior_mean
    loss = (targets @ coefficients + _PRIOR_PRECISION * offsets @ offsets) / 2 + np.log(factor[0].diagonal()).sum()
    covariance_gradient = (inverse - np.outer(coefficients, coefficients)) / 2
    # ∂R/∂log s_d = −2·R²·(z_d − z′_d)² for the scaled descriptors z.
    pair_weights = covariance_gradient * (weights[1] + weights[2] * similarities) * radial**2
    scale_gradient = -4 * (pair_weights.sum(axis=1) @ scaled**2 - (scaled * (pair_weights @ scaled)).sum(axis=0))
    weight_gradient = weights * np.tensordot(terms, covariance_gradient, 2)
    return float(loss), np.append(weight_gradient, scale_gradient) + _PRIOR_PRECISION * offsets
