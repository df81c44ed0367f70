"""Grouped splits. A row's fold is `TRAIN`, `TEST`, or the index of the fold that it validates."""

import heapq

import numpy as np

from ocnet.arrays import BoolArray, IntArray
from ocnet.errors import InputError

TRAIN, TEST, VALID = -1, -2, 0
FOLD_COUNT = 5
MIN_HOLDOUT_ROW_COUNT = 1000
_MIN_GROUP_COUNT = 10
_MIN_VALUES_PER_SPLIT = 30


def assign_folds(
    groups: IntArray, value_masks: dict[str, BoolArray], user_folds: IntArray | None, seed: int
) -> IntArray:
    """Return each row's fold.

    From `MIN_HOLDOUT_ROW_COUNT` rows, a tenth each goes to validation and test. A smaller table, or one with a target
    too sparse to calibrate on the validation rows, is cross-validated.

    Args:
        groups: Each row's group. Rows of one group get the same fold, unless `user_folds` separates them.
        value_masks: For each target's name, the rows that have a value.
        user_folds: The user's split as `TRAIN`, `VALID` or `TEST`, if any. Its test rows are always kept.
        seed: Seeds the assignment.

    Raises:
        InputError: A target has values for fewer than ten groups outside the test rows.
    """
    folds = np.full(len(groups), TRAIN) if user_folds is None else user_folds.copy()
    is_available = folds != TEST
    for name, has_value in value_masks.items():
        if (group_count := len(np.unique(groups[has_value & is_available]))) < _MIN_GROUP_COUNT:
            raise InputError(
                f"{name} has values for only {group_count} molecules, scaffolds or groups outside the test rows; "
                f"at least {_MIN_GROUP_COUNT} are needed."
            )
    if len(groups) >= MIN_HOLDOUT_ROW_COUNT:
        holdout_folds = folds.copy()
        if not np.any(folds == VALID):
            deciles = _partition_groups(groups[is_available], 10, seed)
            is_test = (deciles == 8) & (user_folds is None)
            holdout_folds[is_available] = np.select([deciles == 9, is_test], [VALID, TEST], TRAIN)
        value_counts = [
            np.sum(has_value & (holdout_folds == fold)) for has_value in value_masks.values() for fold in (TRAIN, VALID)
        ]
        if min(value_counts) >= _MIN_VALUES_PER_SPLIT:
            return holdout_folds
    folds[is_available] = _partition_groups(groups[is_available], FOLD_COUNT, seed)
    return folds


def _partition_groups(groups: IntArray, partition_count: int, seed: int) -> IntArray:
    """Assign each group, in random order, to the smallest partition. Very large groups go first, to low indices."""
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-(sizes[order] * partition_count * 10 // len(groups)), kind="stable")]
    partitions, heap = np.empty(len(sizes), int), [(0, partition) for partition in range(partition_count)]
    for group in order:
        row_count, partitions[group] = heap[0]
        heapq.heapreplace(heap, (row_count + int(sizes[group]), int(partitions[group])))
    return partitions[group_indices]
