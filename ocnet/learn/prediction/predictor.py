"""A calibrated model: networks, a Gaussian process and prediction intervals, for each mode that it supports."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.errors import InputError
from ocnet.learn.metadata import ModelMetadata, read_metadata, save_metadata
from ocnet.learn.shipped import get_model_name, resolve_model_path
from ocnet.learn.targets import Target
from ocnet.learn.uncertainty.calibration import IntervalCalibration
from ocnet.learn.uncertainty.component_predictions import ComponentPredictions
from ocnet.learn.uncertainty.gaussian_process import GaussianProcess
from ocnet.learn.uncertainty.reference_set import TrainingReferenceSet
from ocnet.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ocnet.model.device import CPU
from ocnet.model.nn.network import Network
from ocnet.model.samples import Samples

# The modes, by their stored names: with all inputs of the feature spec, or with the molecular graph only.
COMPUTED, GRAPH_ONLY = "computed", "bonds"
_GRAPH_ONLY_MEMBER_COUNT = 2

# The stored keys of `calibration.npz`, with the attribute that each holds.
_REFERENCE_SET_KEYS = {
    "memory.bit_counts": "bit_counts",
    "memory.bits": "bits",
    "memory.descriptors": "descriptors",
    "memory.mean": "mean",
    "memory.deviation": "deviation",
    "memory.usual_range": "descriptor_range",
    "memory.elements": "elements",
}
_GAUSSIAN_PROCESS_KEYS = {
    "{mode}.kernel.scales": "scales",
    "{mode}.kernel.weights": "weights",
    "{mode}.kernel.coefficients": "coefficients",
    "{mode}.kernel.mean": "mean",
}
_CALIBRATION_KEYS = {
    "{mode}.calibration.kernel_shares": "gaussian_process_weights",
    "{mode}.calibration.doubt_weights": "uncertainty_weights",
    "{mode}.calibration.least_similarity": "min_similarity",
}


@dataclass(frozen=True, eq=False)
class Predictions:
    """Values and 90% intervals as (rows, targets), in each target's unit."""

    values: Array
    lows: Array
    highs: Array
    domain_reasons: list[str]  # why each row is out of the domain, or ""
    similarity: Array  # (rows,) to the most similar training molecule

    @classmethod
    def from_transformed(
        cls,
        targets: Sequence[Target],
        transformed: Array,
        half_widths: Array,
        domain_reasons: list[str],
        similarity: Array,
    ) -> Self:
        """Convert `transformed` ± `half_widths` to the units of `targets`; keep `domain_reasons`, `similarity`."""
        values, first_ends, second_ends = (
            np.transpose([target.invert_transform(column) for target, column in zip(targets, array.T, strict=True)])
            for array in (transformed, transformed - half_widths, transformed + half_widths)
        )
        # The transform between wavelength and energy reverses the order of the ends.
        lows, highs = np.minimum(first_ends, second_ends), np.maximum(first_ends, second_ends)
        return cls(values, lows, highs, domain_reasons, similarity)

    @property
    def in_domain(self) -> BoolArray:
        return np.array([not reason for reason in self.domain_reasons], bool)


@dataclass(frozen=True, eq=False)
class PredictionMode:
    """The parts of a model that depend on which inputs are available."""

    gaussian_process: GaussianProcess
    calibration: IntervalCalibration


@dataclass(frozen=True, eq=False)
class Predictor:
    """A calibrated model. Its networks run on the device that they are on."""

    metadata: ModelMetadata
    networks: tuple[Network, ...]
    reference_set: TrainingReferenceSet
    modes: dict[str, PredictionMode]  # the default one first
    name: str = "model"  # in the columns of a result table

    def predict(self, samples: Samples) -> Predictions:
        """Predict all targets for `samples`. Those without positions use graph-only mode and its intervals."""
        transformed, half_widths = np.full((2, len(samples), len(self.metadata.targets)), np.nan)
        reasons = self.reference_set.find_range_violations(samples, self.networks[0].config.inputs.head_columns)
        similarity = np.zeros(len(samples))
        is_graph_only = np.isnan(samples.positions_angstrom[np.cumsum(samples.atom_counts) - samples.atom_counts, 0])
        for name, mode in self.modes.items():
            rows = (is_graph_only == (name == GRAPH_ONLY)) | (len(self.modes) == 1)
            if rows.any():
                members = select_ensemble_members(self.networks, name, self.metadata)
                components = ComponentPredictions.from_models(
                    members, self.reference_set, mode.gaussian_process, samples.take(rows)
                )
                transformed[rows] = mode.calibration.blend(components)
                half_widths[rows] = mode.calibration.compute_half_widths(components)
                violations = mode.calibration.find_similarity_violations(components)
                for row, violation in zip(np.flatnonzero(rows), violations, strict=True):
                    reasons[row] = reasons[row] or violation
                similarity[rows] = components.max_similarity
        return Predictions.from_transformed(self.metadata.targets, transformed, half_widths, reasons, similarity)

    def predict_reference_rows(self, rows: IntArray) -> Array:
        """Return the default mode's Gaussian process mean for `rows` of the reference set, on the training scale."""
        reference_set, mode = self.reference_set, next(iter(self.modes.values()))
        similarity = reference_set.compute_similarity(reference_set.get_fingerprints(rows))
        return mode.gaussian_process.predict(reference_set, similarity, reference_set.descriptors[rows])


def select_ensemble_members(networks: Sequence[Network], mode: str, metadata: ModelMetadata) -> Sequence[Network]:
    """Return the `networks` that `mode` uses: two if it is the cheap alternative to the inputs in `metadata`."""
    is_screening = mode == GRAPH_ONLY and metadata.feature_spec.inputs != "graph"
    return networks[:_GRAPH_ONLY_MEMBER_COUNT] if is_screening else networks


def save_predictor(predictor: Predictor, directory: Path, half_precision: bool = False) -> None:
    """Write `predictor` to `directory`, with 16-bit weight matrices if `half_precision`."""
    save_checkpoint(Checkpoint(predictor.networks), directory, half_precision)
    save_metadata(predictor.metadata, directory)
    arrays = _collect_arrays(predictor.reference_set, _REFERENCE_SET_KEYS)
    for name, mode in predictor.modes.items():
        arrays |= _collect_arrays(mode.gaussian_process, _GAUSSIAN_PROCESS_KEYS, name)
        arrays |= _collect_arrays(mode.calibration, _CALIBRATION_KEYS, name)
    np.savez_compressed(directory / "calibration.npz", allow_pickle=False, **arrays)


def load_predictor(model: str | Path, device: torch.device = CPU) -> Predictor:
    """Load `model`, as `resolve_model_path` takes it, with its networks on `device`.

    Raises:
        InputError: The model does not exist, has no targets or is corrupt.
    """
    directory = resolve_model_path(model)
    metadata = read_metadata(directory)
    networks = tuple(network.to(device) for network in load_checkpoint(directory).networks)
    try:
        with np.load(directory / "calibration.npz", allow_pickle=False) as arrays:
            reference_set = TrainingReferenceSet(**_read_fields(arrays, _REFERENCE_SET_KEYS))
            modes = {
                name: PredictionMode(
                    GaussianProcess(**_read_fields(arrays, _GAUSSIAN_PROCESS_KEYS, name)),
                    IntervalCalibration(**_read_fields(arrays, _CALIBRATION_KEYS, name)),
                )
                for name in (COMPUTED, GRAPH_ONLY)
                if f"{name}.kernel.mean" in arrays
            }
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{directory} is not a usable OCNet model: {error}") from error
    return Predictor(metadata, networks, reference_set, modes, get_model_name(model))


def _collect_arrays(component: object, keys: Mapping[str, str], mode: str = "") -> dict[str, Any]:
    return {key.format(mode=mode): getattr(component, attribute) for key, attribute in keys.items()}


def _read_fields(arrays: Mapping[str, Any], keys: Mapping[str, str], mode: str = "") -> dict[str, Any]:
    return {attribute: arrays[key.format(mode=mode)] for key, attribute in keys.items()}
