import numpy as np
import polars as pl
import pytest

from ocnet.workflows.couple import couple
from ocnet.workflows.mobility import mobility

ETHYLENE = [("C", 0.667, 0), ("C", -0.667, 0), *(("H", x, y) for x in (1.232, -1.232) for y in (0.923, -0.923))]


def format_frame(heights, comment):
    atoms = [f"{symbol} {x} {y} {z}" for symbol, x, y in ETHYLENE for z in heights]
    return "\n".join([str(len(atoms)), comment, *atoms, ""])


@pytest.fixture
def stacks(tmp_path):
    """A crystal of ethylene stacked along c, with the stacks far apart."""
    sites = [f"{symbol}{n} {symbol} {0.5 + x / 12} {0.5 + y / 12} 0.5" for n, (symbol, x, y) in enumerate(ETHYLENE)]
    cell = {"length_a": 12, "length_b": 12, "length_c": 4.5, "angle_alpha": 90, "angle_beta": 90, "angle_gamma": 90}
    head = ["data_stacks", *(f"_cell_{name} {value}" for name, value in cell.items())]
    columns = [f"_atom_site_{name}" for name in ("label", "type_symbol", "fract_x", "fract_y", "fract_z")]
    path = tmp_path / "stacks.cif"
    path.write_text("\n".join([*head, "_symmetry_space_group_name_H-M 'P 1'", "loop_", *columns, *sites, ""]))
    return path


def test_couple_command_writes_one_row_for_each_frame(ocnet_command, tmp_path):
    frames = format_frame([0, 4], "name=near"), format_frame([0], "name=monomer"), format_frame([0, 5], "name=far")
    (tmp_path / "dimers.xyz").write_text("".join(frames))
    assert ocnet_command("couple", "dimers.xyz", "--workers", 1, "--out", "out.csv")[0] == 0
    near, monomer, far = pl.read_csv(tmp_path / "out.csv").to_dicts()
    assert [near["name"], near["status"], far["status"]] == ["near", "ok", "ok"]
    assert "one molecule" in monomer["status"]
    assert near["homo_mev"] == pytest.approx(270.8, rel=0.2)  # HAB11's value
    assert 0 < far["homo_mev"] < near["homo_mev"] / 4


def test_couple_model_level_corrects_fast_symmetrically(tmp_path):
    (path := tmp_path / "dimers.xyz").write_text(
        "".join(format_frame(heights, "") for heights in ([0, 4], [4, 0], [0, 30]))
    )
    fast, corrected = (couple(path, level, workers=1)["homo_mev"] for level in ("fast", "model"))
    assert (fast[0], corrected[0]) == pytest.approx((230.3, 227.5), abs=0.7)
    assert 187 < corrected[0] < fast[0]  # The `dft` level, which the model learns, gives 187 meV.
    assert corrected[1] == pytest.approx(corrected[0], rel=1e-3)
    assert corrected[2] < 1e-6


def test_mobility_command_reports_crystal_tensor_and_notes(ocnet_command, stacks, tmp_path):
    options = "--carrier hole --hole-reorg-ev 0.1 --outer-reorg-ev 0.05 --temperature-k 300 --temperature-k 400"
    assert ocnet_command("mobility", stacks, *options.split(), "--workers", 1, "--out", "out.csv")[0] == 0
    table = pl.read_csv(tmp_path / "out.csv")
    row = table.row(0, named=True)
    assert (row["status"], row["hole_reorg_source"], row["hole_sigma_ev"]) == ("ok", "given", 0)
    assert row["hole_zz_cm2_vs"] == pytest.approx(3 * row["hole_mobility_cm2_vs"])
    assert row["hole_xx_cm2_vs"] == pytest.approx(0, abs=1e-12)
    assert "only along chains" in row["note"] and "J nears λ/2" in row["note"]
    cold, warm = table["hole_mobility_cm2_vs"] * table["temperature_k"] ** 1.5
    assert np.log(warm / cold) == pytest.approx(0.15 / 4 / 8.617333e-5 * (1 / 300 - 1 / 400), rel=1e-4)


def test_mobility_of_pure_material_without_disorder_skips_site_energies(stacks, tmp_path):
    options = {"carriers": ["hole"], "hole_reorg_ev": 0.3, "workers": 1}
    result = mobility(stacks, disorder=False, cache=tmp_path / "cache", **options)["hole_mobility_cm2_vs"].item()
    assert result == pytest.approx(mobility(stacks, **options)["hole_mobility_cm2_vs"].item(), rel=1e-9)
    assert not list((tmp_path / "cache").glob("site-energies-*"))


def test_mobility_gives_one_row_for_each_cif_block(stacks):
    text = stacks.read_text()
    wider = text.replace("data_stacks", "data_wider").replace("length_c 4.5", "length_c 4.9")
    hydrate = text.replace("data_stacks", "data_hydrate").replace("C0 C", "O9 O 0 0 0\nC0 C")
    stacks.write_text(f"data_global\n_journal_year 2020\n{text}data_empty\n_cell_length_a 5\n{wider}{hydrate}")
    table = mobility(stacks, carriers=["hole"], hole_reorg_ev=0.3, workers=1)
    assert table["block"].to_list() == ["stacks", "empty", "wider", "hydrate"]
    assert table["status"].to_list() == ["ok", "_cell_length_b is missing", "ok", "ok"]
    assert table["standard_smiles"].to_list() == ["C=C", None, "C=C", "C=C"]
    plain, _, wider, hydrate = table.to_dicts()
    assert wider["hole_mobility_cm2_vs"] < plain["hole_mobility_cm2_vs"] / 2
    assert hydrate["hole_mobility_cm2_vs"] == pytest.approx(plain["hole_mobility_cm2_vs"])
    assert hydrate["hole_sigma_ev"] == 0 and "solvent dropped: 1 O" in hydrate["note"]


def test_mobility_rejects_unsupported_metal_before_dynamics():
    statuses = mobility(["Alq3", "c1ccsc1"], dopant="Liq", dopant_percent=5, workers=1)["status"]
    assert "films of Al or Li complexes" in statuses[0] and "films of Li complexes" in statuses[1]


def test_mobility_cache_reuses_film_at_other_conditions(tmp_path):
    options = {"carriers": ["hole"], "hole_reorg_ev": 0.3, "disorder": False, "cache": tmp_path / "cache", "workers": 1}
    options |= {"molecules": 24, "duration_ps": 5, "dopant": "Cc1ccsc1", "dopant_percent": 20}
    first = mobility("c1ccsc1", **options)
    files = {path.name: path.stat().st_mtime_ns for path in options["cache"].iterdir()}
    second = mobility("c1ccsc1", temperatures_k=[300, 400], **options)
    assert sorted(name.rsplit("-", 1)[0] for name in files) == ["couplings", "film", "site-energies"]
    assert {path.name: path.stat().st_mtime_ns for path in options["cache"].iterdir()} == files
    assert first["status"].item() == "ok" and second[:1].equals(first)
    assert second["hole_mobility_cm2_vs"][1] != first["hole_mobility_cm2_vs"].item()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["couple", "dimers.xyz", "--functional", "b3lyp"], "only to the dft level"),
        (["mobility", "C=C", "--hole-reorg-ev", 280], "between 0.01 and 3 eV"),
        (["mobility", "missing.cif"], "missing.cif"),
        (["mobility", "missing.gro"], "missing.gro"),
        (["mobility", "C=C", "--cache", "stacks.cif/cache"], "Cannot write to `cache`"),
        (["mobility", "stacks.cif", "--molecules", 20], "do not apply"),
    ],
)
def test_transport_commands_reject_invalid_options(ocnet_command, stacks, arguments, message):
    code, _, error = ocnet_command(*arguments)
    assert code == 2 and message in error


@pytest.mark.slow
def test_mobility_computes_both_carriers_from_smiles():
    good, bad = mobility(["c1cc2sccc2s1", "not a molecule"], molecules=48, duration_ps=30, workers=1).to_dicts()
    assert good["status"] == "ok" and bad["status"] != "ok"
    assert good["hole_reorg_source"].startswith("b3lyp")
    assert good["hole_reorg_ev"] == pytest.approx(0.41, abs=0.05)
    assert good["hole_sigma_ev"] == pytest.approx(0.14, abs=0.05)
    # Three times the reported errors of one such film.
    assert good["electron_sigma_ev"] == pytest.approx(0.08, abs=0.03)
    assert np.log10(good["electron_mobility_cm2_vs"]) == pytest.approx(-2.6, abs=1.2)
    assert 0.1 < good["electron_error_log10"] < 1


@pytest.mark.slow
def test_mobility_ranks_anthracene_above_naphthalene(reference_data):
    naphthalene, anthracene = (
        mobility(reference_data / f"crystals/{name}.cif", carriers=["hole"])["hole_mobility_cm2_vs"].item()
        for name in ("naphthalene", "anthracene")
    )
    assert 0.1 < naphthalene < anthracene < 10
