"""From trained networks to a predictor: fits the Gaussian process and calibrates the intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ocnet.arrays import BoolArray, IntArray
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.prediction.predictor import (
    COMPUTED,
    GRAPH_ONLY,
    PredictionMode,
    Predictions,
    Predictor,
    select_ensemble_members,
)
from ocnet.learn.training.ensemble import supports_graph_only
from ocnet.learn.uncertainty.calibration import IntervalCalibration
from ocnet.learn.uncertainty.component_predictions import ComponentPredictions
from ocnet.learn.uncertainty.gaussian_process import MAX_ROW_COUNT, GaussianProcess, sample_dither
from ocnet.learn.uncertainty.reference_set import TrainingReferenceSet
from ocnet.model.nn.network import Network
from ocnet.model.samples import Samples

_COLUMN_DITHER_FRACTION = 0.1  # of the column's standard deviation


def calibrate_ensemble(dataset: Dataset, networks: Sequence[Network]) -> tuple[Predictor, IntArray, Predictions]:
    """Build the predictor for `networks`, which `train_ensemble` trained on `dataset`.

    Returns:
        The predictor, the indices of the validation rows, and their out-of-fold predictions.
    """
    metadata, folds = dataset.metadata, range(dataset.fold_count)
    mode_names = [COMPUTED] * (metadata.feature_spec.inputs != "graph")
    mode_names += [GRAPH_ONLY] * supports_graph_only(networks[0], dataset)
    reference_set, processes = _fit_gaussian_processes(dataset, dataset.get_training_mask(), mode_names)

    components_by_fold: dict[str, list[ComponentPredictions]] = {name: [] for name in mode_names}
    for fold in folds:
        fold_reference_set, fold_processes = reference_set, processes
        if len(folds) > 1:
            training_mask = dataset.get_training_mask(fold)
            fold_reference_set, fold_processes = _fit_gaussian_processes(dataset, training_mask, mode_names)
        samples = dataset.samples.take(dataset.folds == fold)
        for name in mode_names:
            members = select_ensemble_members(networks[fold :: len(folds)], name, metadata)
            inputs = samples.without_computed() if name == GRAPH_ONLY else samples
            components_by_fold[name].append(
                ComponentPredictions.from_models(members, fold_reference_set, fold_processes[name], inputs)
            )

    rows = np.concatenate([np.flatnonzero(dataset.folds == fold) for fold in folds])
    reference, groups = dataset.transform_values()[rows], dataset.groups[rows]
    components = {name: ComponentPredictions.concatenate(parts) for name, parts in components_by_fold.items()}
    modes = {
        name: PredictionMode(processes[name], IntervalCalibration.fit(components[name], reference, groups))
        for name in mode_names
    }
    calibration, default_components = modes[mode_names[0]].calibration, components[mode_names[0]]
    predictions = Predictions.from_transformed(
        metadata.targets,
        calibration.blend(default_components),
        calibration.compute_half_widths(default_components),
        calibration.find_similarity_violations(default_components),
        default_components.max_similarity,
    )
    return Predictor(metadata, tuple(networks), reference_set, modes), rows, predictions


def _fit_gaussian_processes(
    dataset: Dataset, training_mask: BoolArray, mode_names: list[str]
) -> tuple[TrainingReferenceSet, dict[str, GaussianProcess]]:
    """Fit one Gaussian process for each mode, on at most `MAX_ROW_COUNT` of the rows under `training_mask`."""
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(training_mask))[:MAX_ROW_COUNT])
    reference_set = TrainingReferenceSet.from_samples(
        _perturb_user_columns(dataset.samples.take(rows), len(dataset.metadata.columns))
    )
    is_computed = np.arange(len(reference_set.mean)) < dataset.samples.molecule_values.shape[1]
    is_variable = np.isfinite(reference_set.deviation)
    targets, weights = dataset.transform_values()[rows], None if dataset.weights is None else dataset.weights[rows]
    return reference_set, {
        name: GaussianProcess.fit(reference_set, targets, is_variable & ~(is_computed & (name == GRAPH_ONLY)), weights)
        for name in mode_names
    }


def _perturb_user_columns(samples: Samples, column_count: int) -> Samples:
    """Add noise to the last `column_count` features: they can be measurements, and the reference set stores them."""
    features = samples.features.copy()
    columns = features[:, features.shape[1] - column_count :]
    deviations = np.ma.masked_invalid(columns).std(axis=0).filled(0)
    columns += _COLUMN_DITHER_FRACTION * deviations * sample_dither(columns)
    return replace(samples, features=features)
