"""Blend weights and 90% intervals, fitted on rows that neither the networks nor the Gaussian process trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.learn.uncertainty.component_predictions import ComponentPredictions

COVERAGE = 0.9
_OUT_OF_DOMAIN_FRACTION = 0.05  # of the held-out molecules: those least similar to the training set
_ITERATION_COUNT = 300
# Of the mean error. Held-out molecules are all novel, so a free fit can give a training molecule a width of zero.
_MIN_SCALE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class IntervalCalibration:
    """Maps component predictions to one value, its interval and a similarity threshold."""

    gaussian_process_weights: Array  # (targets,) from 0 to 1
    uncertainty_weights: Array  # (targets, uncertainty features): a half-width is the weighted sum of the features
    min_similarity: Array  # (1,) to a training molecule, for a row to be in the domain

    @classmethod
    def fit(cls, components: ComponentPredictions, reference: Array, groups: IntArray) -> Self:
        """Fit to held-out `components`, their transformed `reference` values (NaN if missing) and split `groups`."""
        blend_weights, uncertainty_weights = [], []
        features, candidates = components.compute_uncertainty_features(), np.linspace(0, 1, 21)[:, None]
        for target, values in enumerate(reference.T):
            rows = np.isfinite(values)
            ensemble, process = components.ensemble_mean[rows, target], components.gaussian_process_mean[rows, target]
            errors = np.abs(ensemble + candidates * (process - ensemble) - values[rows])
            best = errors.mean(axis=1).argmin()
            blend_weights.append(candidates[best, 0])
            group_count = len(np.unique(groups[rows]))
            uncertainty_weights.append(_fit_uncertainty_weights(features[rows, target], errors[best], group_count))
        first_row_of_group = np.unique(groups, return_index=True)[1]
        min_similarity = np.quantile(components.max_similarity[first_row_of_group], [_OUT_OF_DOMAIN_FRACTION])
        return cls(np.array(blend_weights), np.array(uncertainty_weights), min_similarity)

    def blend(self, components: ComponentPredictions) -> Array:
        """Return the weighted mean of `components`, as (rows, targets) on the training scale."""
        difference = components.gaussian_process_mean - components.ensemble_mean
        return components.ensemble_mean + self.gaussian_process_weights * difference

    def compute_half_widths(self, components: ComponentPredictions) -> Array:
        """Return the half-widths of the intervals for `components`, as (rows, targets) on the training scale."""
        return (components.compute_uncertainty_features() * self.uncertainty_weights).sum(axis=-1)

    def find_similarity_violations(self, components: ComponentPredictions) -> list[str]:
        """Return for each row of `components` a message if it is too unlike the training molecules, or else ""."""
        minimum = float(self.min_similarity[0])
        return [
            f"similarity {similarity:.3f} is below {minimum:.3f}" if similarity < minimum else ""
            for similarity in components.max_similarity.tolist()
        ]


def _fit_uncertainty_weights(features: Array, errors: Array, group_count: int) -> Array:
    """Fit the scale of Laplace `errors` as a weighted sum of `features`, then rescale by split conformal prediction."""
    feature_means = features.mean(axis=0)
    weights = np.divide(
        errors.mean() / len(feature_means), feature_means, out=np.zeros_like(feature_means), where=feature_means > 0
    )
    for _ in range(_ITERATION_COUNT):  # Multiplicative updates keep the weights non-negative.
        scales = features @ weights + 1e-12
        weights *= np.sqrt((errors / scales**2) @ features / ((1 / scales) @ features + 1e-12))
    scale_without_novelty = feature_means[:-1] @ weights[:-1]
    weights[0] += max(0, _MIN_SCALE_FRACTION * errors.mean() - scale_without_novelty)
    quantile = min(1, COVERAGE * (1 + 1 / group_count))
    return weights * np.quantile(errors / (features @ weights + 1e-12), quantile)
