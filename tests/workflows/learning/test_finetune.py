import pickle
import shutil

import lmdb
import numpy as np
import polars as pl
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.learn.training.parent import load_parent
from ocnet.learn.uncertainty.gaussian_process import GaussianProcess
from ocnet.workflows.finetune import calibrate_and_save, finetune, prepare_finetuning
from ocnet.workflows.predict import predict

STYRENE = "C=Cc1ccccc1"


def test_finetune_learns_rule_and_reports_held_out_rows(dyes, finetuned):
    _, result = finetuned
    scores = result.scores.row(0, named=True)
    assert (scores["target"], scores["tested_on"], scores["rows"]) == ("absorption_nm", "cross-validation", 120)
    assert scores["mae"] < scores["mean_mae"] / 4 and 0.86 <= scores["coverage"] <= 0.95
    assert 1 < scores["trees_mae"] < scores["mean_mae"] / 2
    assert result.held_out.filter(target="absorption_nm").sort("row")["reference"].equals(dyes["Absorption max (nm)"])
    yields = result.held_out.filter(target="plqy")
    assert len(yields) == 96 and yields["lo"].min() >= 0 and yields["hi"].max() <= 1


def test_finetune_scores_parent_and_uses_feature_column(dyes, model_directory, tmp_path):
    table = dyes.filter(Solvent="hexane").drop("Solvent").with_columns(heat=pl.int_range(pl.len()).shuffle(0) % 2)
    table = table.with_columns(pl.col("Absorption max (nm)") + 60 * pl.col("heat"))
    data, child = DataSettings(("absorption_nm",), features=("heat",), inputs="graph"), tmp_path / "child"
    scores = finetune(table, data, child, model_directory, FinetuneSettings(epochs=1), workers=1).scores
    assert scores["parent_mae"][0] == pytest.approx(30, abs=5) and scores["mae"][0] < 15
    result = predict(pl.DataFrame({"smiles": [STYRENE] * 3, "Heat": ["0", "1", "warm"]}), child, workers=1)
    assert result["absorption_nm"][1] - result["absorption_nm"][0] > 30 and "'warm'" in result["status"][2]
    with pytest.raises(InputError, match="no column 'heat'"):
        predict(STYRENE, child)


def test_prepare_finetuning_reports_invalid_cells_and_rows_by_number(dyes):
    table = dyes.cast(pl.String)
    table[0, "Absorption max (nm)"], table[40, "Absorption max (nm)"], table[41, "SMILES"] = "450 (sh)", "-3", "c1cc"
    inputs = prepare_finetuning(table, DataSettings(("absorption_nm", "plqy"), inputs="graph"), None, workers=1)
    assert inputs.skipped["row", "left_out"].rows() == [(1, False), (1, True), (41, False), (42, True)]
    assert len(inputs.dataset.values) == 118 and np.isnan(inputs.dataset.values[:, 0]).sum() == 1


@pytest.mark.parametrize(
    ("targets", "split", "expected"),
    [
        (("absorption_nm", "plqy"), "molecule", "e3a33066ea10edcf89d2f9badfd90954511e5d709d5ddfa37220a8e3dc26ee40"),
        (("absorption_nm",), "row", "90d697527b861eb3dda9ce12579565899d209a816ce000140245c6af40f5fa6f"),
    ],
)
def test_dataset_digest_matches_version_1(dyes, targets, split, expected):
    inputs = prepare_finetuning(dyes, DataSettings(targets, split=split, inputs="graph"), None, workers=1)
    assert inputs.digest == expected


def test_finetune_rejects_directory_with_other_files(dyes, tmp_path):
    (tmp_path / "thesis.tex").write_text("text")
    with pytest.raises(InputError, match="not a fine-tuned model"):
        finetune(dyes, "plqy", tmp_path)


def test_finetune_detects_and_learns_dimers_in_unimol_lmdb(tmp_path):
    positions, path = embed(parse_smiles("C=C")).positions_angstrom, tmp_path / "pairs.lmdb"
    normal = np.linalg.svd(positions - positions.mean(axis=0))[2][-1]
    with lmdb.open(str(path), subdir=False) as store, store.begin(write=True) as transaction:
        for key, distance_angstrom in enumerate(np.random.default_rng(0).uniform(3.3, 5.5, 30)):
            record = {
                "atoms": list("CCHHHH" * 2),
                "coordinates": [np.vstack([positions, positions + distance_angstrom * normal])],
                "target": (-1) ** key * 5e4 * np.exp(-1.4 * distance_angstrom),
            }
            transaction.put(str(key).encode(), pickle.dumps(record))
    data, directory = DataSettings(("target",), split="row"), tmp_path / "model"
    assert finetune(path, data, directory, None, FinetuneSettings("tiny", 2), workers=1).scores["r2"][0] > 0.9
    result = predict(path, directory, workers=1)
    assert result["target"].to_numpy() == pytest.approx(result["input_target"].cast(float).abs().to_numpy(), rel=0.3)


def test_prepare_finetuning_converts_units_from_headers(dyes):
    table = dyes.select("SMILES", **{"Emission (eV)": 1239.84198 / pl.col("Absorption max (nm)"), "PLQY (%)": 0.8})
    dataset = prepare_finetuning(table, DataSettings(("emission_nm", "plqy"), inputs="graph"), None, workers=1).dataset
    assert dataset.metadata.target_names == ("emission_nm", "plqy")
    assert dataset.values[0] == pytest.approx([290, 0.008])


@pytest.mark.parametrize(
    "targets", [("similarity",), ("standard_smiles",), ("y", "y_lo"), ("y_hi", "y"), ("plqy", "PLQY (%)")]
)
def test_prepare_finetuning_rejects_conflicting_target_names(dyes, targets):
    table = dyes.select("SMILES", **dict.fromkeys(targets, 0.5))
    with pytest.raises(InputError, match="would share a column"):
        prepare_finetuning(table, DataSettings(targets), None, workers=1)


def test_finetune_writes_measured_values_beside_model_directory(finetuned):
    directory, result = finetuned
    model_files = {"calibration.npz", "card.json", "model.json", "scores.json", "weights.safetensors"}
    assert {path.name for path in directory.iterdir()} == model_files
    assert {path.name for path in directory.parent.iterdir()} == {
        "dyes",
        "dyes.held_out.parquet",
        "dyes.skipped.parquet",
    }
    assert pl.read_parquet(directory.with_name("dyes.held_out.parquet")).equals(result.held_out)


def test_calibrate_and_save_keeps_networks_and_previous_model_after_failure(
    dyes, model_directory, tmp_path, monkeypatch
):
    directory = shutil.copytree(model_directory, tmp_path / "model")
    (directory / "held_out.parquet").write_text("written by an earlier version")
    previous_files = {path: path.read_bytes() for path in directory.iterdir()}
    data = DataSettings(("absorption_nm", "plqy"), inputs="graph")
    inputs = prepare_finetuning(dyes[::3], data, model_directory, workers=1)

    def raise_memory_error(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(GaussianProcess, "fit", raise_memory_error)
        calibrate_and_save(inputs, inputs.parents, directory)
    assert {path: path.read_bytes() for path in directory.iterdir()} == previous_files
    assert len(load_parent(tmp_path / "model.networks").networks) == 5

    calibrate_and_save(inputs, inputs.parents, directory)
    assert not (directory / "held_out.parquet").exists() and not (tmp_path / "model.networks").exists()
