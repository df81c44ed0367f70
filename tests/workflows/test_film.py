import gemmi
import polars as pl
import pytest


def test_film_command_writes_blend_table_and_structure(ocnet_command, tmp_path):
    (tmp_path / "hosts.csv").write_text("name,smiles\nbroken,c1ccccc\nion,C[n+]1ccccc1\nthiophene,c1ccsc1\n")
    options = ["--molecules", 30, "--duration-ps", 5, "--dopant", "Clc1ccccc1", "--dopant-percent", 25, "--workers", 1]

    code, _, _ = ocnet_command("film", "hosts.csv", *options, "--out", "out/films.csv")

    invalid, ion, film = pl.read_csv(tmp_path / "out/films.csv").iter_rows(named=True)
    assert code == 0
    assert "not a SMILES" in invalid["status"] and "neutral" in ion["status"]
    assert (film["status"], film["molecules"], film["dopant_molecules"], film["device"]) == ("ok", 30, 6, "cpu")
    assert [str(path) for path in (tmp_path / "out").iterdir() if path.suffix != ".csv"] == [film["structure_file"]]
    structure = gemmi.read_structure(film["structure_file"])
    assert [residue.name for residue in structure[0][0]] == ["M1"] * 24 + ["M2"] * 6
    density = 1.6605 * structure[0].calculate_mass() / structure.cell.volume
    assert film["density_g_cm3"] == pytest.approx(density, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--dopant", "c1ccccc1"], "needs both"),
        (["--dopant", "c1ccccc", "--dopant-percent", 5], "Cannot use the dopant"),
        (["--dopant", "c1ccccc1", "--dopant-percent", 100], "between 0 and 100"),
        (["--device", "cuda:99"], "`device` is 'cuda:99'"),
        (["--molecules", 0], "between 1 and"),
    ],
)
def test_film_command_rejects_invalid_options(ocnet_command, options, reason):
    code, _, error = ocnet_command("film", "c1ccsc1", *options)
    assert code == 2 and reason in error
