"""A table prepared for training, as plain arrays that need no chemistry library."""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.learn.data.splits import TEST
from ocnet.learn.metadata import ModelMetadata, serialize_format_2_fields
from ocnet.learn.targets import serialize_target
from ocnet.model.examples import Examples
from ocnet.model.samples import Samples


@dataclass(frozen=True, eq=False)
class TargetBounds:
    """Censored values such as `<0.01`, as (rows, targets). Only the networks train on them."""

    limits: Array  # NaN where `directions` is 0
    directions: IntArray  # -1 if the true value is below the limit, 1 if above, and 0 if there is no bound


@dataclass(frozen=True, eq=False)
class Dataset:
    """Featurized rows with their target values and folds."""

    metadata: ModelMetadata
    samples: Samples
    values: Array  # (rows, targets) in each target's unit, with NaN where missing or only bounded
    groups: IntArray  # (rows,) the rows of a group share a fold
    folds: IntArray  # (rows,) see `splits`
    row_numbers: IntArray  # (rows,) 1-based, in the user's table
    weights: Array | None = None  # (rows,) sample weights with a mean of 1
    bounds: TargetBounds | None = None

    @property
    def fold_count(self) -> int:
        """1, unless the rows are cross-validated."""
        return int(self.folds.max()) + 1

    @property
    def has_test_rows(self) -> bool:
        return bool(np.any(self.folds == TEST))

    def get_training_mask(self, fold: int | None = None) -> BoolArray:
        """Return the rows that train the networks of `fold`, or of any fold if it is None."""
        if fold is None and self.fold_count > 1:
            return self.folds != TEST
        return (self.folds != TEST) & (self.folds != (fold or 0))

    def transform_values(self) -> Array:
        """Return `values` with each target on its training scale."""
        columns = zip(self.metadata.targets, self.values.T, strict=True)
        return np.transpose([target.transform(column) for target, column in columns])

    def build_examples(self, mask: BoolArray) -> Examples:
        """Return the rows under `mask` with their transformed targets, loss weights and bounds."""
        targets, values, directions = self.metadata.targets, self.values, None
        if self.bounds:
            values = np.where(self.bounds.directions == 0, values, self.bounds.limits)
            # The transform from wavelength to energy is decreasing.
            signs = np.array([-1 if target.scale == "energy" else 1 for target in targets], np.int8)
            directions = self.bounds.directions * signs
        weights = np.nan_to_num(
            [target.compute_loss_weights(column) for target, column in zip(targets, values.T, strict=True)]
        ).T
        if self.weights is not None:
            weights = weights * self.weights[:, None]
        transformed = replace(self, values=values).transform_values()
        return Examples(self.samples, transformed.astype(np.float32), weights.astype(np.float32), directions).take(mask)

    @property
    def digest(self) -> str:
        """A hash of the metadata, structures, values and folds that ignores numerical noise in the features."""
        samples = self.samples
        digest = hashlib.sha256(_format_digest_header(self.metadata).encode())
        features = samples.features.round(2)
        for array in (samples.elements, samples.bonds, samples.bond_types, features, self.values, self.folds):
            digest.update(array.tobytes())
        if additions := serialize_format_2_fields(self.metadata):
            digest.update(json.dumps(additions).encode())
        if self.weights is not None:
            digest.update(self.weights.tobytes())
        if self.bounds:
            digest.update(self.bounds.limits.tobytes() + self.bounds.directions.tobytes())
        return digest.hexdigest()


def _format_digest_header(metadata: ModelMetadata) -> str:
    """Return `metadata` as text. Run fingerprints include it, so every character is part of a stored format."""
    spec = metadata.feature_spec
    targets = [
        "Target({})".format(", ".join(f"{key}={value!r}" for key, value in serialize_target(target).items()))
        for target in metadata.targets
    ]
    return (
        f"Card(recipe=Recipe(kind={spec.kind!r}, inputs={spec.inputs!r}, hydrogens={spec.hydrogens!r}, "
        f"given_geometry={spec.given_geometry!r}), targets=({', '.join(targets)}{',' * (len(targets) == 1)}), "
        f"assumed_solvent={metadata.assumed_solvent!r}, columns={metadata.columns!r}, source={metadata.source!r}, "
        f"caveat={metadata.caveat!r})"
    )
