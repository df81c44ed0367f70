"""Regression tests against outputs of OCNet 0.1.0, which wrote everything in `fixtures/`."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ocnet.learn.prediction.predictor import load_predictor, save_predictor
from ocnet.learn.settings import DataSettings, FinetuneSettings, serialize_data_settings, serialize_finetune_settings
from ocnet.workflows.embed import embed
from ocnet.workflows.evaluate import evaluate
from ocnet.workflows.predict import predict

FIXTURES = Path(__file__).with_name("fixtures")
MODEL_DIRECTORY = FIXTURES / "model_v1"
# As a fraction of the interval's width. Outputs are rounded to 0.25% of it, and computed inputs also differ by the
# convergence error of the SCF.
TOLERANCES = {"graph_only": 0.003, "computed": 0.02}


@pytest.mark.parametrize("mode", TOLERANCES)
@pytest.mark.parametrize(
    ("name", "models"), [("shipped", ["electronic", "optical", "pce"]), ("model_v1", [MODEL_DIRECTORY])]
)
def test_predict_reproduces_stored_predictions(name, models, mode):
    expected = pl.read_csv(FIXTURES / f"{name}_{mode}.csv")
    if (name, mode) == ("shipped", "computed"):  # Models without iridium data now map its GFN2 values instead.
        expected = expected.filter(~pl.col("smiles").str.contains("Ir"))
    inputs = expected.select("smiles", pl.col("^heat$"), solvent="input_solvent")
    result = predict(inputs, models, fast=mode == "graph_only", workers=1)
    targets = [column.removesuffix("_lo") for column in expected.columns if column.endswith("_lo")]
    assert len(targets) == (14 if name == "shipped" else 2)
    for target in targets:
        columns = [target, f"{target}_lo", f"{target}_hi"]
        values = expected[columns].to_numpy()
        tolerance = TOLERANCES[mode] * (values[:, 2:] - values[:, 1:2]) + 1e-4 * np.abs(values)
        np.testing.assert_array_less(np.abs(result[columns].to_numpy() - values), tolerance + 1e-9, target)
    exact_columns = pl.col("^(in_domain|similarity).*$")
    np.testing.assert_allclose(result.select(exact_columns).to_numpy(), expected.select(exact_columns).to_numpy())


@pytest.mark.parametrize(
    ("fast", "expected"),
    [
        (False, [0.00864, 0.13888, 0.19839, 0.93231, -0.1922, 0.50876]),
        (True, [0.06896, 0.14549, 0.17397, 0.92118, -0.17621, 0.41088]),
    ],
)
def test_embed_reproduces_stored_vector(fast, expected):
    vector = embed(["C=Cc1ccccc1"], fast=fast, workers=1)["embedding"][0]
    assert vector[:6].to_list() == pytest.approx(expected, abs=2e-4)


def test_save_predictor_writes_stored_keys(tmp_path):
    save_predictor(load_predictor(MODEL_DIRECTORY), tmp_path)
    assert (tmp_path / "card.json").read_text() == (MODEL_DIRECTORY / "card.json").read_text()
    with np.load(tmp_path / "calibration.npz") as result, np.load(MODEL_DIRECTORY / "calibration.npz") as expected:
        np.testing.assert_equal(dict(result), dict(expected))


def test_serialized_settings_keep_stored_keys():
    assert serialize_data_settings(DataSettings(("y",))) == {
        "targets": ("y",), "features": (), "split": "molecule", "split_column": None, "solvent": None, "inputs": None,
        "seed": 0, "source": None, "caveat": "",
    }  # fmt: skip
    assert serialize_finetune_settings(FinetuneSettings()) == {
        "preset": None, "epochs": None, "members": None, "learning_rate": 1e-3, "batch_size": 32, "weight_decay": 0.01,
        "warmup": 0.05, "drop_computed": 0.3, "seed": 0,
    }  # fmt: skip


def test_evaluate_converts_reference_to_unit_of_stored_percent_model():
    table = pl.DataFrame({"smiles": "C=Cc1ccccc1", "solvent": "hexane", "heat": 0, "PLQY": [0.2]})
    pairs = evaluate(table, MODEL_DIRECTORY, fast=True, workers=1).pairs
    assert pairs["target", "reference"].rows() == [("plqy_percent", 20)]


def test_predict_keeps_stored_target_with_reserved_name(tmp_path):
    directory = shutil.copytree(MODEL_DIRECTORY, tmp_path / "old")
    (directory / "card.json").write_text((directory / "card.json").read_text().replace("absorption_nm", "similarity"))
    table = pl.DataFrame({"smiles": ["C=Cc1ccccc1"], "solvent": "hexane", "heat": 0})
    result = predict(table, directory, fast=True, workers=1)
    assert result["old_similarity", "similarity"].row(0) == pytest.approx((290.18, 1), abs=0.01)
