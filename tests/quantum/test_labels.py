from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError, ItemError
from ocnet.quantum.engines.gfn2 import Gfn2Surface
from ocnet.quantum.labeling import triplet
from ocnet.quantum.labeling.properties import ATOM_PROPERTIES, build_single_point_label
from ocnet.quantum.labels import GFN2_METHODS_BY_RANK, LabelSettings, label
from ocnet.quantum.optimization.minimizer import relax_geometry

NAPHTHALENE, ANTHRACENE = "c1ccc2ccccc2c1", "c1ccc2cc3ccccc3cc2c1"
# Gap and both λ from xtb 6.7.1, by benchmarks/xtb_program.py.
XTB_PROGRAM = [
    ("c1ccc2cc3ccccc3cc2c1", [2.265, 0.089, 0.139]),
    ("N#Cc1cccs1", [3.403, 0.235, 0.312]),
    ("c1csc(-c2cccs2)c1", [2.664, 0.308, 0.224]),
    ("C[n+]1ccccc1", [4.251, 0.431, 0.452]),
]


@cache
def compute_label(smiles, level="fast"):
    return label(parse_smiles(smiles), LabelSettings(level))


@pytest.mark.parametrize("level", ["fast", "xtb"])
def test_label_has_exactly_the_properties_of_its_level(level):
    result = compute_label("N#Cc1ccc(N)s1", level)
    assert set(result.properties) == set(LabelSettings(level).property_names)
    assert set(result.atom_properties) == set(ATOM_PROPERTIES)
    assert np.isfinite(list(result.properties.values())).all()
    for name in ("homo_weight", "lumo_weight", "hole_weight", "electron_weight"):
        assert result.atom_properties[name].sum() == pytest.approx(1)


@settings(max_examples=8)
@given(smiles=st.sampled_from(["c1ccccc1", "C[n+]1ccc(N)cc1", "Ic1ccc2n[se]nc2c1"]), seed=st.integers(0, 1000))
def test_fast_label_is_invariant_to_rigid_motion_and_atom_order(smiles, seed):
    molecule, random = parse_smiles(smiles), np.random.default_rng(seed)
    start = relax_geometry(embed(molecule)).geometry  # Benzene's levels are degenerate here.
    order = random.permutation(len(start))
    positions = Rotation.random(rng=random).apply(start.positions_angstrom[order]) + random.normal(scale=10, size=3)
    first, second = (
        build_single_point_label(Gfn2Surface(geometry, accuracy=0.1).solve(geometry.positions_angstrom))
        for geometry in (start, Geometry(start.atomic_numbers[order], positions, start.charge))
    )
    assert second.properties == pytest.approx(first.properties, abs=1e-3)
    for name, values in first.atom_properties.items():
        assert second.atom_properties[name] == pytest.approx(values[order], abs=1e-3)


def test_label_averages_degenerate_orbitals():
    weights = compute_label("c1ccccc1", "xtb").atom_properties["homo_weight"]
    assert weights[:6] == pytest.approx(1 / 6, abs=0.01)


def test_excitations_match_measured_values():
    pentacene, stilbene = compute_label("c1ccc2cc3cc4cc5ccccc5cc4cc3cc2c1"), compute_label("c1ccccc1/C=C/c1ccccc1")
    # Measured in the gas phase: pentacene's S1 2.3 eV and T1 0.9 eV, stilbene's S1 4.0 eV.
    assert pentacene.properties["s0s1_ev"] == pytest.approx(2.3, abs=0.2)
    assert pentacene.properties["s0t1_ev"] == pytest.approx(0.9, abs=0.2)
    assert stilbene.properties["bright_ev"] == pytest.approx(4.0, abs=0.2)
    assert stilbene.properties["oscillator_strength"] > 0.7
    assert compute_label("c1ccccc1").properties["oscillator_strength"] < 1e-3  # forbidden by symmetry


def test_excitations_of_twisted_donor_acceptor_have_dark_s1_near_t1():
    emitter = compute_label("N#Cc1cc(C)c(N2c3ccccc3Oc3ccccc32)c(C)c1C#N").properties
    assert emitter["s0s1_ev"] - emitter["s0t1_ev"] < 0.1
    assert emitter["oscillator_strength"] < 0.02
    assert emitter["hole_electron_overlap"] < 0.4 < 0.9 < compute_label(ANTHRACENE).properties["hole_electron_overlap"]
    assert emitter["hole_electron_distance_angstrom"] > 3


@pytest.mark.parametrize(("smiles", "expected"), XTB_PROGRAM)
def test_xtb_level_agrees_with_the_xtb_program(smiles, expected):
    properties = compute_label(smiles, "xtb").properties
    actual = [properties[name] for name in ("gap_ev", "hole_reorg_ev", "electron_reorg_ev")]
    assert actual == pytest.approx(expected, abs=0.01)


def test_ionization_energies_use_vacuum_scale():
    properties = compute_label(ANTHRACENE, "xtb").properties
    # Measured: 7.44 eV and 0.53 eV.
    assert properties["vertical_ip_ev"] == pytest.approx(7.44, abs=0.4)
    assert properties["vertical_ea_ev"] == pytest.approx(0.53, abs=0.2)


def test_label_starts_from_given_geometry():
    molecule = parse_smiles("O=Cc1cccs1")
    start = embed(molecule)
    stretched = start.with_positions(1.03 * start.positions_angstrom)
    assert label(molecule, LabelSettings("fast"), stretched).properties["gap_ev"] != pytest.approx(
        compute_label(molecule.smiles).properties["gap_ev"], abs=0.02
    )
    assert label(molecule, LabelSettings("xtb"), stretched).properties == pytest.approx(
        compute_label(molecule.smiles, "xtb").properties, abs=0.03
    )


def test_label_rejects_open_shell_and_oversized_molecules():
    benzene = parse_smiles("c1ccccc1")
    with pytest.raises(ItemError, match="open-shell"):
        label(benzene, LabelSettings("fast"), replace(embed(benzene), charge=1))
    with pytest.raises(ItemError, match="602 atoms"):
        label(parse_smiles("C" * 200), LabelSettings("fast"))
    with pytest.raises(ItemError, match="182 atoms"):
        label(parse_smiles("C" * 60), LabelSettings("dft"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"level": "ccsd"},
        {"level": "xtb", "functional": "pbe0"},
        *({"level": "dft", "functional": name} for name in ("b3lpy", "", "b3lyp-d3bj")),
        *({"level": "dft", "basis": name} for name in ("6-32g", "", "sbkjc", "C S\n 1+1 1")),
    ],
)
def test_label_settings_reject_invalid_values(arguments):
    with pytest.raises(InputError):
        LabelSettings(**arguments)


def test_dft_level_matches_known_values_of_ethylene():
    result = label(parse_smiles("C=C"), LabelSettings("dft", basis="3-21g"))
    assert set(result.properties) == set(LabelSettings("dft").property_names)
    carbons = result.geometry.positions_angstrom[:2]
    # B3LYP gives 1.33 Å where GFN2 gives 1.316. Measured: IP 10.7 eV, T1 4.4 eV.
    assert np.linalg.norm(carbons[0] - carbons[1]) == pytest.approx(1.33, abs=0.004)
    assert result.properties["vertical_ip_ev"] == pytest.approx(10.7, abs=0.3)
    assert result.properties["s0t1_ev"] == pytest.approx(4.4, abs=0.4)
    assert result.properties["bright_oscillator_strength"] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("smiles", "expected_ev"), [(NAPHTHALENE, 0.185), (ANTHRACENE, 0.138)])
def test_dft_level_matches_literature_hole_reorganization_energies(smiles, expected_ev):
    assert compute_label(smiles, "dft").properties["hole_reorg_ev"] == pytest.approx(expected_ev, rel=0.05)


def test_method_ranking_lists_every_gfn2_level_and_no_dft_level():
    assert tuple(LabelSettings(level).method for level in ("xtb", "fast")) == GFN2_METHODS_BY_RANK
    assert LabelSettings("dft").method not in GFN2_METHODS_BY_RANK


@pytest.mark.parametrize("scale", [1.5, 1.89])
def test_label_rejects_negative_excitation_energy(scale):
    molecule = parse_smiles("c1ccsc1")
    start = embed(molecule)
    with pytest.raises(ItemError, match=r"s0[st]1_ev is -\d"):
        label(molecule, LabelSettings("fast"), start.with_positions(scale * start.positions_angstrom))


@pytest.mark.parametrize(
    ("smiles", "measured_ev"), [(NAPHTHALENE, 2.64), (ANTHRACENE, 1.85), ("c1ccc(cc1)-c1ccccc1", 2.84)]
)
def test_adiabatic_triplet_matches_phosphorescence(smiles, measured_ev):
    assert compute_label(smiles, "xtb").properties["s0t1_adiabatic_ev"] == pytest.approx(measured_ev, abs=0.13)


def test_adiabatic_triplet_failure_keeps_other_properties(monkeypatch):
    def raise_broken_bond(*arguments):
        raise ItemError("geometry", "broke a bond")

    monkeypatch.setattr(triplet, "minimize_energy", raise_broken_bond)
    properties = label(parse_smiles("c1ccsc1"), LabelSettings("xtb")).properties
    assert [name for name, value in properties.items() if np.isnan(value)] == ["s0t1_adiabatic_ev"]


def test_fast_level_puts_homo_of_iridium_emitter_above_its_host():
    # Photoemission: 5.2 eV against 6.1 eV.
    assert 0.6 < compute_label("Ir(ppy)3").properties["homo_ev"] - compute_label("CBP").properties["homo_ev"] < 1.5


@pytest.mark.parametrize(("name", "metal"), [("Alq3", 13), ("Znq2", 30), ("Liq", 3)])
def test_fast_level_puts_frontier_orbitals_of_quinolinates_on_ligands(name, metal):
    result = compute_label(name)
    (index,) = np.flatnonzero(result.geometry.atomic_numbers == metal)
    assert result.atom_properties["charge"][index] > 0.2
    assert result.atom_properties["homo_weight"][index] < 0.1
    # S1 is the ligand's π–π* state, with an exchange splitting, and no charge transfer to the metal.
    assert result.atom_properties["electron_weight"][index] < 0.1
    assert result.properties["s0s1_ev"] - result.properties["s0t1_ev"] > 0.3


def test_label_reports_dissociating_anion():
    with pytest.raises(ItemError, match=r"broke a bond|did not converge"):
        label(parse_smiles("[OH2]"), LabelSettings("xtb"))
