import polars as pl
import pytest

from ocnet.learn.shipped import WEIGHTS_DIRECTORY
from ocnet.workflows.evaluate import evaluate
from ocnet.workflows.predict import predict

ACENES = ["c1ccc2ccccc2c1", "c1ccc2cc3ccccc3cc2c1", "c1ccc2cc3cc4ccccc4cc3cc2c1"]
COUMARIN_153 = "O=c1cc(C(F)(F)F)c2cc3c4c(c2o1)CCCN4CCC3"
IRPPY = "[Ir+3].[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1"


@pytest.mark.parametrize("fast", [False, True])
def test_default_models_reproduce_acene_trend_and_solvatochromism(fast):
    rows = [*((acene, "cyclohexane") for acene in ACENES), (COUMARIN_153, "cyclohexane"), (COUMARIN_153, "methanol")]
    result = predict(pl.DataFrame([*rows, (IRPPY, "DCM")], ["smiles", "solvent"], orient="row"), fast=fast, workers=1)
    assert result["s0s1_ev"][:3].is_sorted(descending=True) and result["absorption_nm"][:3].is_sorted()
    # Measured values; `test_version_1` pins the predictions themselves.
    assert result["emission_nm"][3:].to_list() == pytest.approx([455, 535, 515], abs=35)
    assert result["emission_nm"][4] > result["emission_nm"][3] + 30
    assert result["in_domain"][1] and result["in_domain_optical"][5] and not result["in_domain_electronic"][5]
    assert result["plqy_lo"].min() >= 0 and result["plqy_hi"].max() <= 1


def test_pce_model_notes_its_limits():
    result = predict(ACENES[0], "pce", fast=True, workers=1).row(0, named=True)
    assert "no acceptor" in result["note"] and "12%" in result["note"] and not result["in_domain"]


def test_shipped_weights_stay_below_30_mb():
    assert 1e6 < sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.glob("*/*")) < 30e6


@pytest.mark.slow
def test_predict_gives_expected_status_for_hard_molecules(reference_data):
    result = predict(reference_data / "inputs" / "hard_molecules.csv")
    for name, expected, status in result["name", "expected", "status"].iter_rows():
        if expected.startswith("refused") or expected.split(";")[0] == "ok":
            assert (status == "ok") == expected.startswith("ok"), name


@pytest.mark.slow
def test_optical_model_beats_boosted_trees_in_graph_only_mode(reference_data):
    scores = evaluate(reference_data / "deep4chem.csv", "optical", "split_molecule", fast=True).scores
    assert (scores["mae"] < pl.Series([21.6, 29.0, 0.163, 14.4])).all()
    assert scores["coverage"].is_between(0.86, 0.94).all()


def test_predict_maps_tight_binding_for_unseen_metals():
    result = predict(["Ir(ppy)3", "CBP", "Liq"], "electronic", workers=1)
    assert (result["status"] == "ok").all() and result["homo_ev"][0] > result["homo_ev"][1]
    assert result["domain_reason"][[0, 2]].to_list() == ["no training molecule has Ir", "no training molecule has Li"]
    widths_ev = result["s0s1_ev_hi"] - result["s0s1_ev_lo"]
    assert widths_ev[0] > widths_ev[1] and result["hole_reorg_ev"].is_null().to_list() == [True, False, True]
    assert "Li" in predict("Liq", "electronic", fast=True, workers=1)["status"][0]


def test_predict_extrapolates_polymer_and_derives_emission_color():
    result = predict(
        ["P3HT", "*c1cc(CCCCCC)c(*)s1", "CCCCCCc1ccsc1", ACENES[1], COUMARIN_153],
        "optical",
        "methanol",
        True,
        workers=1,
    )
    absorption_nm = result["absorption_nm"]
    assert absorption_nm[0] == absorption_nm[1] > absorption_nm[2] + 100
    assert (
        result["domain_reason"][0] == "a polymer" and result["plqy"][0] is None and "*" in result["standard_smiles"][0]
    )
    blue, yellow_green = result[3:].iter_rows(named=True)
    assert blue["cie_y"] < 0.2 and yellow_green["cie_y"] > 0.45
    assert yellow_green["cie_x_lo"] < yellow_green["cie_x"] < yellow_green["cie_x_hi"]
