import json
import pickle
import shutil

import polars as pl
import pytest

from ocnet.errors import InputError
from ocnet.io.table import read_table
from ocnet.learn.features.spec import GRAPH_ONLY_SPEC
from ocnet.learn.prediction.predictor import load_predictor
from ocnet.workflows import featurization
from ocnet.workflows.evaluate import evaluate
from ocnet.workflows.predict import load_model, predict, predict_in_process

STYRENE = "C=Cc1ccccc1"


def test_predict_gives_each_row_result_or_reason(model_directory):
    rows = [
        (STYRENE, "hexane"), ("C1=CC=CC=C1C=C", "CCCCCC"), (STYRENE, "CO"), (STYRENE, None), (STYRENE, "tea time"),
        ("c1cc", "hexane"), ("c1cc[te]c1", "hexane"), ("Brc1ccc(Br)c2n[se]nc12", "hexane"),
    ]  # fmt: skip
    result = predict(pl.DataFrame(rows, ["smiles", "solvent"], orient="row"), model_directory, workers=1)
    assert result["input_solvent"].to_list() == [solvent for _, solvent in rows]
    absorption_nm = result["absorption_nm"]
    assert absorption_nm[0] == absorption_nm[1] == absorption_nm[3] == pytest.approx(290, abs=10)
    assert absorption_nm[2] - absorption_nm[0] == pytest.approx(25, abs=10)
    assert (result["absorption_nm_lo"] < absorption_nm).all() and (absorption_nm < result["absorption_nm_hi"]).all()
    assert result["note"][3] == "no solvent given: assumed hexane"
    assert "unknown solvent" in result["status"][4] and "Te" in result["status"][6]
    expected_ok = [True] * 4 + [False] * 3 + [True]
    assert (result["status"] == "ok").to_list() == absorption_nm.is_not_null().to_list() == expected_ok
    assert result["in_domain"].to_list() == [True] * 4 + [None] * 3 + [False]
    assert result["domain_reason"].to_list() == [None] * 7 + ["no training molecule has Se, Br"]


def test_predict_in_process_is_independent_of_batch_and_keeps_failure_kinds(model_directory):
    predictor = load_predictor(model_directory)
    single = predict_in_process([STYRENE], {"a": predictor}).frame
    batch = predict_in_process(["CCCCCCCCCCCCc1ccccc1", "?", STYRENE, "c1cc[te]c1"], {"a": predictor, "b": predictor})
    expected = pytest.approx(single["absorption_nm"][0], abs=0.02)
    assert batch.frame["absorption_nm"][2] == batch.frame["b_absorption_nm"][2] == expected
    assert {index: failure.kind for index, failure in batch.failures.items()} == {1: "input", 3: "unsupported"}
    assert predict_in_process(["?"], {"a": predictor}).frame.schema == single.schema


def test_load_predictor_rejects_corrupt_or_newer_model(model_directory, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "copy")
    for content in (pickle.dumps(print), b""):
        (directory / "calibration.npz").write_bytes(content)
        with pytest.raises(InputError, match="not a usable"):
            load_predictor(directory)
    (directory / "card.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="format 3"):
        predict(STYRENE, directory)


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_command_rejects_unusable_device(command, ocnet_command):
    exit_code, output, error = ocnet_command(command, STYRENE, "--device", "cuda:99")
    assert exit_code == 2 and "cuda:99" in error and not output


@pytest.mark.parametrize("prefetch", [False, True])
def test_featurized_batches_keep_order_and_reuse_repeated_structures(prefetch, monkeypatch):
    monkeypatch.setattr(featurization, "_ROWS_PER_WORKER", {"graph": 2})
    table = read_table(["CCO", "CCN", "CCC", "CCO", "CCN"])

    def featurize_batch(featurizer, batch):
        return featurizer.featurize(batch.entries, [GRAPH_ONLY_SPEC], "reject")

    batches = list(featurization.iter_featurized_batches(table, [GRAPH_ONLY_SPEC], featurize_batch, 1, prefetch))
    entries = [entry for _, batch_entries in batches for entry in batch_entries]
    assert len(batches) == 3 and [entry.smiles[0] for entry in entries] == ["CCO", "CCN", "CCC", "CCO", "CCN"]
    assert entries[3] is entries[0] and entries[4] is entries[1]


def test_evaluate_scores_test_rows_and_reports_training_overlap(dyes, model_directory, ocnet_command, tmp_path):
    dyes.with_columns(split=pl.Series(["train", "train", "Test"] * 40)).write_csv(tmp_path / "dyes.csv")
    exit_code, _, _ = ocnet_command(
        "evaluate", "dyes.csv", "--model", model_directory, "--split-column", "split", "--out", "scores.csv"
    )
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert exit_code == 0 and scores["rows"].to_list() == [40, 32] and scores["lookalike_share"].to_list() == [1, 1]
    assert scores["spearman"][0] > 0.95 and scores["mae"][0] <= scores["rmse"][0] < scores["trees_mae"][0] < 15
    assert (tmp_path / "parity.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="none of the columns"):
        evaluate(STYRENE, model_directory)


def test_embed_command_is_invariant_to_smiles_notation(model_directory, ocnet_command, tmp_path):
    (tmp_path / "input.smi").write_text(f"{STYRENE}\nC1=CC=CC=C1C=C\nc1ccsc1\nc1cc\n")
    assert ocnet_command("embed", "input.smi", "--model", model_directory, "--out", "vectors.parquet")[0] == 0
    vectors = pl.read_parquet(tmp_path / "vectors.parquet")["embedding"].to_list()
    assert len(vectors[0]) == 64 and vectors[3] is None
    assert vectors[0] == pytest.approx(vectors[1], abs=1e-5) and vectors[0] != pytest.approx(vectors[2], abs=0.01)


def test_predict_shows_standard_smiles_and_reads_missing_and_mixed_solvents(model_directory):
    solvents = ["NaN", "-", "hexane", "methanol", "methanol/hexane (1:3)", "CO.CCCCCC"]
    table = pl.DataFrame({"smiles": "C1=CC=CC=C1C=C.[Na+].[Cl-]", "Solvent name": solvents})
    result = predict(table, model_directory, workers=1)
    assert result["standard_smiles"].to_list() == [STYRENE] * 5 + [None]
    assert result["solvent"][:3].to_list() == ["hexane"] * 3
    assert result["absorption_nm"][2] < result["absorption_nm"][4] < result["absorption_nm"][3]


def test_evaluate_gives_equal_scores_in_any_unit(dyes, model_directory):
    converted = dyes.select(
        "SMILES",
        "Solvent",
        **{"Absorption (eV)": 1239.84198 / pl.col("Absorption max (nm)"), "PLQY (%)": 100 * pl.col("plqy")},
    )
    expected, result = (evaluate(table, model_directory, workers=1).scores["mae"] for table in (dyes, converted))
    assert len(result) == 2 and result.to_list() == pytest.approx(expected.to_list(), abs=1e-3)


def test_predict_accepts_loaded_model_and_solvent_for_each_row(model_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(featurization, "_ROWS_PER_WORKER", {"graph": 2})
    directory = shutil.copytree(model_directory, tmp_path / "copy")
    model = load_model(directory)
    shutil.rmtree(directory)
    result = predict([STYRENE] * 3, model, [None, "hexane", "MeOH"], workers=1)
    assert result["solvent"].to_list() == ["hexane", "hexane", "methanol"] and result["method"][0].startswith("copy ")
    with pytest.raises(InputError, match="`solvent` has 1 items, but there are 3 rows"):
        predict([STYRENE] * 3, model, ["hexane"])
