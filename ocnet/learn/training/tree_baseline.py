"""The baseline that a model has to beat: gradient-boosted trees on fingerprint bits and descriptors."""

import numpy as np

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.features.fingerprints import BIT_COUNT, Fingerprints
from ocnet.model.samples import Samples

_MAX_TRAINING_ROW_COUNT = 20_000
_USED_BIT_COUNT = 512
_MIN_LEAF_SIZE = 5


def predict_with_trees(dataset: Dataset, training_mask: BoolArray, rows: IntArray) -> Array:
    """Fit untuned trees to the rows of `dataset` under `training_mask`, and return (`rows`, targets) predictions.

    The trees read the 512 most variable fingerprint bits and the descriptors that need no conformer.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import.

    training_rows = np.random.default_rng(0).permutation(np.flatnonzero(training_mask))[:_MAX_TRAINING_ROW_COUNT]
    training_samples = dataset.samples.take(training_rows)
    frequencies = np.bincount(Fingerprints.from_samples(training_samples).bits, minlength=BIT_COUNT)
    minority_counts = np.minimum(frequencies, len(training_rows) - frequencies)
    bits = np.argsort(-minority_counts, kind="stable")[:_USED_BIT_COUNT]
    bits = bits[minority_counts[bits] >= _MIN_LEAF_SIZE]
    training_inputs, inputs = (
        _build_tree_inputs(part, bits) for part in (training_samples, dataset.samples.take(rows))
    )

    predictions = np.full((len(rows), dataset.values.shape[1]), np.nan)
    for target, values in enumerate(dataset.values[training_rows].T):
        if (has_value := np.isfinite(values)).any():
            columns = ~np.isnan(training_inputs[has_value]).all(axis=0)
            trees = HistGradientBoostingRegressor(
                max_iter=int(np.clip(has_value.sum() // 10, 40, 300)),
                min_samples_leaf=_MIN_LEAF_SIZE,
                max_features=0.3,
                max_bins=63,
                early_stopping=False,
                random_state=0,
            )
            trees.fit(training_inputs[has_value][:, columns], values[has_value])
            predictions[:, target] = trees.predict(inputs[:, columns])
    return predictions


def _build_tree_inputs(samples: Samples, bits: IntArray) -> Array:
    fingerprints = Fingerprints.from_samples(samples)
    column_by_bit = np.full(BIT_COUNT, len(bits))  # The extra column collects the unused bits.
    column_by_bit[bits] = np.arange(len(bits))
    dense = np.zeros((len(samples), len(bits) + 1), np.float32)
    dense[np.repeat(np.arange(len(samples)), fingerprints.counts), column_by_bit[fingerprints.bits]] = 1
    return np.hstack([dense[:, :-1], samples.features])
