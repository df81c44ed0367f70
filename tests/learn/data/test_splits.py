import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocnet.errors import InputError
from ocnet.learn.data.splits import FOLD_COUNT, TEST, TRAIN, VALID, assign_folds


@given(row_count=st.integers(60, 3000), seed=st.integers(0, 99))
def test_assign_folds_keeps_groups_whole_and_cross_validates_small_tables(row_count, seed):
    groups = np.random.default_rng(seed).integers(row_count // 3, size=row_count)
    folds = assign_folds(groups, {"y": np.ones(row_count, bool)}, None, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == (set(range(FOLD_COUNT)) if row_count < 1000 else {TRAIN, VALID, TEST})


def test_assign_folds_trains_on_oversized_group():
    groups = np.append(np.zeros(400, int), np.arange(1, 1601))
    for seed in range(10):
        assert assign_folds(groups, {"y": np.ones(2000, bool)}, None, seed)[0] == TRAIN


@pytest.mark.parametrize("row_count", [200, 2000])
def test_assign_folds_keeps_user_test_rows(row_count):
    user_folds = np.where(np.arange(row_count) % 5 == 0, TEST, TRAIN)
    folds = assign_folds(np.arange(row_count), {"y": np.ones(row_count, bool)}, user_folds, 0)
    assert np.array_equal(folds == TEST, user_folds == TEST) and np.any(folds == VALID)


def test_assign_folds_cross_validates_sparse_target_and_rejects_nearly_empty_target():
    groups = np.arange(2000)
    assert assign_folds(groups, {"rare": groups < 100}, None, 0).max() == FOLD_COUNT - 1
    with pytest.raises(InputError, match="rare has values for only 5"):
        assign_folds(groups, {"rare": groups < 5}, None, 0)
