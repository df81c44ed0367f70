import itertools
import json

import polars as pl
import pytest

from ocnet.errors import InputError
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.workflows.evaluate import evaluate
from ocnet.workflows.finetune import finetune
from ocnet.workflows.predict import predict

SCORES = {"c1ccccc1": 0, "c1ccsc1": 1, "c1ccncc1": 2, "Nc1ccccc1": 3, "N#Cc1ccccc1": 4, "c1ccoc1": 5, "*c1ccc(*)s1": 7}


@pytest.fixture(scope="module")
def pairs():
    """Ordered pairs with a target that changes sign when the two are exchanged."""
    rows = [
        (donor, acceptor, SCORES[donor] - SCORES[acceptor]) for donor, acceptor in itertools.product(SCORES, SCORES)
    ]
    return pl.DataFrame([*rows, rows[1]], ["donor_smiles", "acceptor_smiles", "offset"], orient="row")


@pytest.fixture(scope="module")
def pair_model(pairs, tmp_path_factory):
    directory, data = tmp_path_factory.mktemp("models") / "pairs", DataSettings(("offset",), inputs="graph")
    table = pl.concat([pairs, pl.DataFrame([("c1ccccc1", "c1cc", 3)], pairs.schema, orient="row")])
    result = finetune(table, data, directory, None, FinetuneSettings("tiny", 2), pairs.columns[:2], workers=1)
    assert result.scores["mae"][0] < result.scores["mean_mae"][0] / 4
    assert result.skipped["reason"].item().startswith("acceptor_smiles: ")
    return directory


def test_component_model_distinguishes_roles_and_reads_training_columns(pairs, pair_model):
    assert json.loads((pair_model / "card.json").read_text())["format_version"] == 2
    reordered = pairs.select("offset", "acceptor_smiles", "donor_smiles")
    assert evaluate(reordered, pair_model, workers=1).scores["mae"][0] < 0.3
    renamed = pairs.rename({"donor_smiles": "first", "acceptor_smiles": "second"})
    exchanged = predict(renamed, pair_model, smiles_column=["second", "first"], workers=1)
    assert exchanged["offset"].to_list() == pytest.approx((-pairs["offset"]).to_list(), abs=0.8)


def test_component_model_assumes_missing_component_and_reports_invalid_one(pair_model):
    table = pl.DataFrame({"donor_smiles": "c1ccoc1", "Acceptor": ["c1ccsc1", None, "c1cc"]})
    result = predict(table, pair_model, workers=1)
    assert result["offset"][0] == result["offset"][1] == pytest.approx(4, abs=0.5)
    assert result["note"][0] is None and result["note"][1].startswith("no acceptor given: assumed")
    assert result["standard_smiles_acceptor"][1] == "c1ccsc1" and result["status"][2].startswith("acceptor: ")


def test_component_model_reads_polymer_notations_alike(pair_model):
    table = pl.DataFrame(
        {
            "donor_smiles": ["*c1ccc(*)s1", "*c1ccc(s1)-c1ccc(*)s1", "c1ccsc1", "c1ccsc1"],
            "donor_is_polymer": [None, None, "true", "false"],
            "acceptor_smiles": "c1ccccc1",
        }
    )
    offsets = predict(table, pair_model, workers=1)["offset"]
    assert offsets[0] == offsets[1] == offsets[2] > offsets[3] + 3


def test_predict_command_takes_acceptor_for_all_rows(pair_model, ocnet_command, tmp_path):
    assert (
        ocnet_command("predict", "c1ccoc1", "--model", pair_model, "--acceptor", "Nc1ccccc1", "--out", "out.csv")[0]
        == 0
    )
    assert pl.read_csv(tmp_path / "out.csv")["offset"].item() == pytest.approx(2, abs=0.5)
    with pytest.raises(InputError, match="without the component `acceptor`"):
        predict("c1ccoc1", "optical", components={"acceptor": "Y6"})
