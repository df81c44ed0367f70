"""Physical estimates for rows that a model has no training data for: polymers, and complexes of unseen metals."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.polymers import extrapolate_properties
from ocnet.learn.data.assembly import ModelInput, assemble_samples
from ocnet.learn.features.spec import TIGHT_BINDING
from ocnet.learn.metadata import ModelMetadata
from ocnet.model.samples import Samples

if TYPE_CHECKING:
    from ocnet.learn.prediction.predictor import Predictor

MAPPED_METALS = frozenset({3, 13, 30, 77, 78})  # Li, Al, Zn, Ir, Pt
_DESCRIPTOR_BY_TARGET = {
    "homo_ev": "homo_ev",
    "lumo_ev": "lumo_ev",
    "gap_ev": "gap_ev",
    "vertical_ip_ev": "homo_ev",
    "vertical_ea_ev": "lumo_ev",
    "s0s1_ev": "s0s1_ev",
    "s0t1_ev": "s0t1_ev",
    "absorption_nm": "bright_ev",
}
_MAP_ROW_COUNT, _MIN_MAP_ROW_COUNT, _MIN_CORRELATION = 512, 50, 0.5
# The map is fitted on other elements, so its 90% residual is widened. This factor is assumed, not calibrated.
_INTERVAL_FACTOR = 1.5


def predict_chain_limit(predictor: Predictor, metadata: ModelMetadata, row: ModelInput) -> Array:
    """Extrapolate the predictions of `predictor`, with the inputs of `metadata`, over the oligomers of `row`.

    Returns:
        Values, lows and highs as (3, targets), with NaN for a target without a chain limit. The interval is the
        longer oligomer's, widened on both sides by the extrapolated difference.
    """
    lengths = sorted(row.entry.oligomers)
    rows = [replace(row, entry=row.entry.oligomers[length]) for length in lengths]
    oligomers, names = predictor.predict(assemble_samples(metadata, rows)), metadata.target_names
    by_length = {
        length: dict(zip(names, row, strict=True)) for length, row in zip(lengths, oligomers.values, strict=True)
    }
    limits = extrapolate_properties(by_length)
    values = np.array([limits.get(name, np.nan) for name in names])
    shifts = values - oligomers.values[-1]
    result = np.stack([values, oligomers.lows[-1] + shifts - abs(shifts), oligomers.highs[-1] + shifts + abs(shifts)])
    return np.transpose(
        [np.clip(column, target.low, target.high) for target, column in zip(metadata.targets, result.T, strict=True)]
    )


def predict_from_tight_binding(predictor: Predictor, sample: Samples) -> Array:
    """Map the GFN2 descriptors of one `sample` linearly to the scales of the targets of `predictor`.

    Returns:
        Values, lows and highs as (3, targets), with NaN for a target that no descriptor correlates with.
    """
    result = np.full((3, len(predictor.metadata.targets)), np.nan)
    for index, (column, line, half_width) in _fit_tight_binding_maps(predictor).items():
        transformed = np.polyval(line, sample.molecule_values[0, column]) + np.array([0, -half_width, half_width])
        value, *ends = predictor.metadata.targets[index].invert_transform(transformed)
        result[:, index] = value, *sorted(ends)
    return result


@lru_cache(maxsize=8)
def _fit_tight_binding_maps(predictor: Predictor) -> dict[int, tuple[int, Array, float]]:
    """Return the descriptor column, the line and the half-width for each mappable target's index.

    A model stores no training values, so the Gaussian process's fit to them stands in.
    """
    reference_set, maps = predictor.reference_set, {}
    if predictor.metadata.feature_spec.inputs != "xtb" or len(reference_set) < _MIN_MAP_ROW_COUNT:
        return {}
    rows = np.random.default_rng(0).permutation(len(reference_set))[:_MAP_ROW_COUNT]
    fitted = predictor.predict_reference_rows(rows)
    for index, name in enumerate(predictor.metadata.target_names):
        if name in _DESCRIPTOR_BY_TARGET:
            column, values = TIGHT_BINDING.index(_DESCRIPTOR_BY_TARGET[name]), fitted[:, index]
            z_scores = reference_set.descriptors[rows, column].astype(float)
            if z_scores.std() and values.std() and abs(np.corrcoef(z_scores, values)[0, 1]) >= _MIN_CORRELATION:
                descriptors = reference_set.mean[column] + reference_set.deviation[column] * z_scores
                line = np.polyfit(descriptors, values, 1)
                residual = np.quantile(np.abs(np.polyval(line, descriptors) - values), 0.9)
                maps[index] = column, line, _INTERVAL_FACTOR * float(residual)
    return maps
