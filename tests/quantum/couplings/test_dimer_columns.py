import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError, ItemError
from ocnet.quantum.couplings import fast
from ocnet.quantum.couplings.fragments import FragmentSelection
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.engines.dft import build_kohn_sham, converge_scf
from ocnet.units import EV_PER_HARTREE
from ocnet.workflows.couple import couple
from ocnet.workflows.pair_couplings import compute_dimer_columns

FAST, DFT = CouplingSettings(), CouplingSettings("dft", basis="3-21g")


def build_aligned_geometry(smiles):
    geometry = embed(parse_smiles(smiles))
    return geometry.with_positions(geometry.positions_angstrom @ np.linalg.svd(geometry.positions_angstrom)[2].T)


def transform_geometry(geometry, shift, rotation_vector=(0, 0, 0)):
    return geometry.with_positions(Rotation.from_rotvec(rotation_vector).apply(geometry.positions_angstrom) + shift)


def merge_geometries(*geometries):
    numbers = np.concatenate([geometry.atomic_numbers for geometry in geometries])
    return Geometry(numbers, np.vstack([geometry.positions_angstrom for geometry in geometries]))


def select_groups(smiles, smarts):
    """Return the one-based atom list of each match of `smarts`, with its hydrogens."""
    graph = parse_smiles(smiles).graph
    hydrogens = [
        (atom.GetIdx(), atom.GetNeighbors()[0].GetIdx()) for atom in graph.GetAtoms() if atom.GetAtomicNum() == 1
    ]
    return [
        ",".join(str(index + 1) for index in [*match, *(atom for atom, neighbor in hydrogens if neighbor in match)])
        for match in graph.GetSubstructMatches(Chem.MolFromSmarts(smarts))
    ]


@pytest.mark.parametrize("level", [FAST, DFT], ids=["fast", "dft"])
def test_signed_coupling_of_translated_copy_changes_sign_with_slip(level):
    # Facing π lobes of a translated copy have opposite signs, so J > 0. The LUMO's node reverses that when it slips.
    ethylene = build_aligned_geometry("C=C")
    stacked, slipped = (
        compute_dimer_columns(ethylene, transform_geometry(ethylene, (slip, 0, 3.8)), level) for slip in (0, 2.3)
    )
    assert stacked["homo_signed_mev"] == pytest.approx(stacked["homo_mev"])
    assert stacked["lumo_signed_mev"] == pytest.approx(stacked["lumo_mev"])
    assert slipped["homo_signed_mev"] > 10
    assert slipped["lumo_signed_mev"] < -10


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), partner=st.sampled_from(["O=Cc1cccs1", "N#Cc1ccco1"]))
def test_dimer_columns_are_invariant_to_rigid_motion(seed, partner):
    pair = (
        build_aligned_geometry("O=Cc1cccs1"),
        transform_geometry(build_aligned_geometry(partner), (1, 0.5, 3.7), (0, 0.1, 1)),
    )
    shift, rotation_vector = np.random.default_rng(seed).normal(0, 3, (2, 3))
    actual = compute_dimer_columns(*(transform_geometry(geometry, shift, rotation_vector) for geometry in pair), FAST)
    assert actual == pytest.approx(compute_dimer_columns(*pair, FAST), rel=0.01, abs=0.3)


def test_site_energies_and_coupling_reproduce_orbitals_of_t_shaped_dimer():
    ethylene = build_aligned_geometry("C=C")
    partner = transform_geometry(ethylene, (0, 0, 4.2), (np.pi / 2, 0, 0))
    columns = compute_dimer_columns(ethylene, partner, DFT)
    expected_ev = converge_scf(build_kohn_sham(merge_geometries(ethylene, partner), DFT.dft)).mo_energy * EV_PER_HARTREE
    # The hydrogens that point at the first molecule stabilize its π orbital.
    assert columns["first_homo_ev"] < columns["second_homo_ev"] - 0.1
    # Frozen densities omit polarization, which screens the difference.
    assert [columns["first_homo_ev"], columns["second_homo_ev"]] == pytest.approx(expected_ev[14:16], abs=0.15)


@pytest.mark.slow
def test_next_orbital_coupling_is_half_the_splitting_of_symmetric_dimer():
    butadiene = build_aligned_geometry("C=CC=C")
    partner = transform_geometry(butadiene, (0, 0, 4))
    columns = compute_dimer_columns(butadiene, partner, DFT)
    energies_ev = (
        converge_scf(build_kohn_sham(merge_geometries(butadiene, partner), DFT.dft)).mo_energy * EV_PER_HARTREE
    )
    assert columns["homo_minus_1_signed_mev"] == pytest.approx(500 * (energies_ev[27] - energies_ev[26]), rel=0.05)
    assert abs(columns["homo_to_homo_minus_1_signed_mev"]) < 1  # forbidden by symmetry


@pytest.mark.parametrize("smiles", ["c1csc(c1)-c1cccs1", "c1csc(c1)C#Cc1cccs1"])
def test_covalent_coupling_is_half_the_splitting_of_symmetric_molecule(smiles):
    molecule = embed(parse_smiles(smiles))
    first, second, parent = FragmentSelection.from_text(*select_groups(smiles, "c1ccsc1")).split_frame(molecule)
    assert sorted(first.atomic_numbers) == [1, 1, 1, 1, 6, 6, 6, 6, 16]
    columns = compute_dimer_columns(first, second, FAST, parent)
    orbitals = fast.solve_orbitals(molecule)[0]
    homo_ev = orbitals.energies_ev[orbitals.occupied_count - 1]
    assert columns["first_homo_ev"] == pytest.approx(columns["second_homo_ev"], abs=0.02)
    assert columns["first_homo_ev"] + columns["homo_mev"] / 1000 == pytest.approx(homo_ev, abs=0.01)
    assert columns["homo_mev"] > 300
    assert "homo_overlap" not in columns


def test_covalent_coupling_at_dft_level_matches_butadiene_splitting():
    molecule = embed(parse_smiles("C=CC=C"))
    first, second, parent = FragmentSelection.from_text(select_groups("C=CC=C", "C=C")[0], None).split_frame(molecule)
    energies_ev = converge_scf(build_kohn_sham(molecule, DFT.dft)).mo_energy * EV_PER_HARTREE
    actual_mev = compute_dimer_columns(first, second, DFT, parent)["homo_mev"]
    assert actual_mev == pytest.approx(500 * (energies_ev[14] - energies_ev[13]), rel=0.02)


@pytest.mark.parametrize(
    "lists", [("", None), ("0-3", None), ("5-2", None), ("1;2", None), ("1-99999", None), ("1-3", "3-5")]
)
def test_fragment_selection_rejects_invalid_lists(lists):
    with pytest.raises(InputError, match="first_atoms"):
        FragmentSelection.from_text(*lists)


@pytest.mark.parametrize(
    ("first_atoms", "message"),
    [("1-11", "has 10 atoms"), ("1-10", "connected"), ("1,4", "connected"), ("1,5,6", "not a single bond")],
)
def test_fragment_selection_rejects_invalid_fragments(first_atoms, message):
    with pytest.raises(ItemError, match=message):
        FragmentSelection.from_text(first_atoms, None).split_frame(embed(parse_smiles("C=CC=C")))


def test_fragment_selection_rejects_cut_through_ring():
    with pytest.raises(ItemError, match="outside rings"):
        FragmentSelection.from_text("1", None).split_frame(embed(parse_smiles("C1CCCCC1")))


def test_couple_command_selects_two_molecules_of_cluster(ocnet_command, tmp_path):
    ethylene = build_aligned_geometry("C=C")
    cluster = merge_geometries(*(transform_geometry(ethylene, (0, 0, height)) for height in (0, -5, 4)))
    lines = [
        f"{'C' if z == 6 else 'H'} {x} {y} {h}"
        for z, (x, y, h) in zip(cluster.atomic_numbers, cluster.positions_angstrom, strict=True)
    ]
    (tmp_path / "cluster.xyz").write_text("\n".join(["18", "", *lines]))
    options = "--first-atoms=1-6", "--second-atoms=13-18", "--next-orbitals", "--out=couplings.csv"
    assert ocnet_command("couple", "cluster.xyz", *options)[0] == 0
    row = dict(
        zip(
            *(line.split(",") for line in (tmp_path / "couplings.csv").read_text("utf-8-sig").splitlines()), strict=True
        )
    )
    expected = compute_dimer_columns(ethylene, transform_geometry(ethylene, (0, 0, 4)), FAST)
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-3)
    with pytest.raises(InputError, match="requires `first_atoms`"):
        couple(tmp_path / "cluster.xyz", second_atoms="1-6")
