import subprocess
import sys

import numpy as np
import pytest

from ocnet.learn.data.dataset import Dataset
from ocnet.learn.data.splits import assign_folds
from ocnet.learn.settings import FinetuneSettings
from ocnet.learn.training.defaults import resolve_finetune_settings


@pytest.mark.parametrize(
    ("row_count", "settings", "expected"),
    [
        (300, FinetuneSettings(), (15, 5)),
        (300, FinetuneSettings(epochs=2, members=6), (2, 10)),
        (2000, FinetuneSettings(), (30, 1)),
        (15_000, FinetuneSettings(members=4), (12, 4)),
        (100_000, FinetuneSettings(), (4, 1)),
    ],
)
def test_resolve_finetune_settings_depends_on_data_and_is_idempotent(row_count, settings, expected):
    rows = np.arange(row_count)
    dataset = Dataset(None, None, None, rows, assign_folds(rows, {"y": rows >= 0}, None, 0), rows + 1)
    resolved = resolve_finetune_settings(dataset, settings)
    assert (resolved.epochs, resolved.members) == expected
    assert resolve_finetune_settings(dataset, resolved) == resolved


@pytest.mark.parametrize(
    ("module", "excluded"),
    [("workflows.predict", {"torch", "numba"}), ("learn.training.calibrate", {"rdkit", "polars", "scipy"})],
)
def test_import_does_not_load_excluded_libraries(module, excluded):
    script = f"import sys, ocnet.{module}; assert not {excluded} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
