"""Joins a row's structure, further components, solvent and feature columns into one network input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ocnet.learn.features.conditions import append_condition_features
from ocnet.learn.features.entries import FeaturizedEntry
from ocnet.learn.metadata import ModelMetadata
from ocnet.model.samples import SOLVENT, Samples


@dataclass(frozen=True, eq=False, slots=True)
class ModelInput:
    """One row, as one model reads it."""

    entry: FeaturizedEntry
    components: Sequence[FeaturizedEntry]  # in the order of `ModelMetadata.components`
    solvent: str | None
    column_values: Sequence[float | None]  # in the order of `ModelMetadata.columns`


def assemble_samples(metadata: ModelMetadata, rows: Sequence[ModelInput]) -> Samples:
    """Return the samples of `rows`, with the extra features of `metadata` in the order of `extra_feature_names`.

    Each further component adds its atoms to the second block, under its own `parts` value, and its graph descriptors.
    """
    spec = metadata.feature_spec
    samples = Samples.concatenate([row.entry.samples[spec] for row in rows])
    features = [samples.features]
    for index in range(len(metadata.components)):
        blocks = Samples.concatenate([row.components[index].samples[spec.second_block_spec] for row in rows])
        samples = samples.append_solvents(blocks, np.arange(len(rows)), SOLVENT + 1 + index)
        features.append(blocks.features)
    if metadata.has_polymer_features:
        features.append(np.array([[entry.is_polymer for entry in (row.entry, *row.components)] for row in rows]))
    solvents = [row.solvent for row in rows] if metadata.assumed_solvent else None
    column_values = np.array([row.column_values for row in rows], float)
    return append_condition_features(replace(samples, features=np.hstack(features)), spec, solvents, column_values)
