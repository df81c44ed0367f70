import io

import polars as pl
import pytest

from ocnet.workflows.label import label


def test_label_command_reports_each_row_in_order(ocnet_command, tmp_path):
    (tmp_path / "in.csv").write_text("name,smiles\nfuran,c1ccoc1\nbroken,c1ccccc\nsalt,C[n+]1ccccc1.[I-]\n")
    exit_code, _, _ = ocnet_command("label", "in.csv", "--workers", 1, "--out", "out.csv")
    table = pl.read_csv(tmp_path / "out.csv")
    assert exit_code == 0
    assert table["name"].to_list() == ["furan", "broken", "salt"]
    assert (table["status"] == "ok").to_list() == table["hole_reorg_ev"].is_not_null().to_list() == [True, False, True]
    assert table["method"][0] == "gfn2-xtb"
    assert table["standard_smiles"].to_list() == ["c1ccoc1", None, "C[n+]1ccccc1"]
    assert table["note"][0] is None
    assert "[I-]" in table["note"][2]


def test_label_command_keeps_previous_output_if_every_row_fails(ocnet_command, tmp_path):
    (tmp_path / "out.csv").write_text("previous")
    exit_code, _, error = ocnet_command("label", "c1ccc", "--out", "out.csv")
    assert (exit_code, (tmp_path / "out.csv").read_text(), "not a SMILES" in error) == (1, "previous", True)


@pytest.mark.parametrize("command", ["label", "couple", "predict", "embed", "film", "mobility"])
def test_file_command_rejects_input_as_output(ocnet_command, tmp_path, command):
    (tmp_path / "in.csv").write_text("smiles\nc1ccc\n")
    (tmp_path / "link.csv").symlink_to("in.csv")
    exit_code, _, error = ocnet_command(command, "in.csv", "--out", "link.csv")
    assert (exit_code, "is the input file" in error) == (2, True)


def test_label_extrapolates_polymer_below_its_oligomers():
    inputs = {
        "smiles": ["*c1ccc(*)o1", "Cc1ccc(C)o1", "c1coc(-c2ccc(-c3ccco3)o2)c1"],
        "is_polymer": [None, True, False],
    }
    starred, capped, trimer = label(pl.DataFrame(inputs), level="fast", workers=1).to_dicts()
    assert starred["standard_smiles"] == capped["standard_smiles"]
    assert 1 < starred["s0s1_ev"] == capped["s0s1_ev"] < trimer["s0s1_ev"] - 0.3
    assert "extrapolated" in starred["note"]


def test_label_command_prints_in_ascii_locale(ocnet_command, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    monkeypatch.setenv("COLUMNS", "2000")
    assert ocnet_command("label", "C=C", "--level", "fast")[0] == 0
    assert b"gap_ev" in terminal.buffer.getvalue()


def test_label_command_rejects_unknown_functional(ocnet_command):
    exit_code, _, error = ocnet_command("label", "C=C", "--level", "dft", "--functional", "b3lpy")
    assert (exit_code, "b3lpy" in error) == (2, True)


def test_label_handles_hard_molecules(reference_data):
    table = label(reference_data / "inputs" / "hard_molecules.csv", level="fast", workers=1)
    for name, expected, status, note in table.select("name", "expected", "status", "note").rows():
        if "polymer" in expected:
            assert (status, "extrapolated from oligomers" in note) == ("ok", True), name
        elif "or refused" not in expected:
            assert (status == "ok") == expected.startswith("ok"), (name, status)
    gaps = dict(table.select("name", "gap_ev").rows())
    assert gaps["pentacene"] == gaps["pentacene, Kekulé form with spaces"]
    assert gaps["Ir(ppy)3, dative bonds"] == gaps["Ir(ppy)3, as ions"]
    assert gaps["trityl radical"] is None


@pytest.mark.slow
def test_label_handles_400_atoms():
    assert label("c1ccccc1" + "c1ccc(cc1)" * 39, level="fast", workers=1)["status"].to_list() == ["ok"]
