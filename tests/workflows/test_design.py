import polars as pl
import pytest

import ocnet
from ocnet.design.settings import DesignSettings
from ocnet.errors import InputError
from ocnet.workflows.design import design_molecules

ACENES = ["benzene", "naphthalene", "anthracene", "tetracene", "pentacene"]


def test_design_molecules_reports_accurate_predictions_of_analogues():
    settings = DesignSettings(("coumarin",), search_size=60)
    table = design_molecules("emission_nm=430:520", 2, settings, solvent="ethanol", workers=1)
    expected = ocnet.predict(table["smiles"].to_list(), "optical", "ethanol", workers=1)
    assert table["emission_nm"].to_list() == pytest.approx(expected["emission_nm"].to_list(), abs=0.2)
    assert table["meets_goals"].all() and table["chance"].is_sorted(descending=True)


def test_design_molecules_labels_pool_and_reports_closest():
    with pytest.warns(UserWarning, match="No candidate meets all goals"):
        table = design_molecules("s0s1_ev=:0.5", 2, candidates=ACENES, level="fast", workers=1)
    assert table["input_smiles"].to_list() == ["pentacene", "tetracene"]
    assert table["s0s1_ev"].equals(table["s0s1_ev_hi"], check_names=False)


def test_design_command_learns_from_measured_table(ocnet_command, tmp_path):
    chains = {"C" * length + "c1ccccc1": length for length in range(1, 13)}
    measured = {smiles: 5 * length for smiles, length in chains.items() if length in (1, 2, 4, 5, 7, 12)}
    pl.DataFrame({"SMILES": [*measured, "c1ccc"], "Yield": [*measured.values(), 1]}).write_csv(tmp_path / "results.csv")
    pl.DataFrame({"smiles": list(chains), "length": list(chains.values())}).write_csv(tmp_path / "pool.csv")
    arguments = "design", "--candidates", "pool.csv", "--measured", "results.csv", "--goal", "yield=max", "--workers", 1
    exit_code, _, error = ocnet_command(*arguments, "--count", 2, "--out", "next.csv")
    assert exit_code == 0 and "1 of 7 rows of results.csv were not used" in error
    table = pl.read_csv(tmp_path / "next.csv")
    assert table["length"][0] == 11 and table["length"][1] in (8, 9, 10)
    assert table["yield"][0] == pytest.approx(55, abs=5)
    assert ocnet_command(*arguments, "--out", "results.csv")[0] == 2


@pytest.mark.parametrize(
    ("goals", "arguments", "message"),
    [
        ("emision_nm=400:500", {}, "is in no model.*emission_nm"),
        (["plqy=max", "plqy=0.5:"], {}, "at most one for each column"),
        ("plqy=max", {"measured": pl.DataFrame({"smiles": ["CC"], "x": [1]})}, "none of the goal columns"),
        ("plqy=max", {"candidates": ACENES, "settings": DesignSettings(("CBP",))}, "exclude each other"),
        ("dipole_debye=max", {"solvent": "water"}, "no effect"),
    ],
)
def test_design_molecules_rejects_request_before_any_work(goals, arguments, message):
    with pytest.raises(InputError, match=message):
        design_molecules(goals, **arguments)
