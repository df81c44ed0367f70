from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit.Chem import GetPeriodicTable

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines.basis import SUPPORTED_SYMBOLS, compute_overlap_matrix
from ocnet.quantum.engines.gfn2 import Gfn2Surface
from ocnet.quantum.engines.native_gfn2 import surface
from ocnet.quantum.engines.native_gfn2.integrals import MultipoleIntegrals
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters
from ocnet.quantum.engines.native_gfn2.scf import compute_occupations
from ocnet.quantum.engines.native_gfn2.surface import NativeGfn2Surface
from ocnet.units import ANGSTROM_PER_BOHR

IRIDIUM_COMPLEX = "C1=C[Ir]23(<-[NH]=C1)(C=CC=[NH]->2)OC=CC=[O]->3"


def build_geometry(smiles, charge=0):
    geometry = embed(parse_smiles(smiles))
    noise = np.random.default_rng(0).normal(scale=0.02, size=(len(geometry), 3))
    return Geometry(geometry.atomic_numbers, geometry.positions_angstrom + noise, geometry.charge + charge)


def solve_natively(geometry, *tolerance):
    engine = NativeGfn2Surface(geometry, *tolerance)
    result = engine.solve(geometry.positions_angstrom)
    assert engine._fallback is None
    return result


def assert_matches_xtb(geometry):
    actual = solve_natively(geometry, 1e-6)
    expected = Gfn2Surface(geometry, accuracy=0.01).solve(geometry.positions_angstrom)
    assert actual.energy_ev == pytest.approx(expected.energy_ev, abs=1e-4)
    assert actual.orbitals.energies_ev == pytest.approx(expected.orbitals.energies_ev, abs=2e-4)
    assert actual.orbitals.occupied_count == expected.orbitals.occupied_count
    assert actual.charges == pytest.approx(expected.charges, abs=1e-4)
    assert actual.dipole_debye == pytest.approx(expected.dipole_debye, abs=1e-3)
    return actual, expected


@pytest.mark.parametrize("charge", [0, 1, -1])
@pytest.mark.parametrize("smiles", ["N#Cc1ccc(N(C)C)s1", "C[n+]1ccc(I)cc1", IRIDIUM_COMPLEX])
def test_solution_and_gradient_match_xtb(smiles, charge):
    actual, expected = assert_matches_xtb(build_geometry(smiles, charge))
    assert actual.gradient_ev_angstrom == pytest.approx(expected.gradient_ev_angstrom, abs=2e-4)
    if not charge:
        is_reported = expected.bond_orders != 0  # xtb omits distant pairs.
        assert actual.bond_orders[is_reported] == pytest.approx(expected.bond_orders[is_reported], abs=1e-4)


@pytest.mark.parametrize("symbol", SUPPORTED_SYMBOLS)
def test_solution_matches_xtb_and_finite_difference_for_every_element(symbol):
    number = GetPeriodicTable().GetAtomicNumber(symbol)
    length = GetPeriodicTable().GetRcovalent(number)
    directions = np.array([[0, 0, 0], [0.6, 0.48, 0.64], [-0.8, 0.36, -0.48]])
    geometry = Geometry(np.array([number, 17, 1]), directions * [[0], [length + 1.0], [length + 0.35]])
    actual, _ = assert_matches_xtb(geometry)
    step = np.random.default_rng(number).normal(scale=2e-4, size=(3, 3))
    forward, backward = (
        solve_natively(geometry.with_positions(geometry.positions_angstrom + sign * step), 1e-6).energy_ev
        for sign in (1, -1)
    )
    assert forward - backward == pytest.approx(2 * np.vdot(actual.gradient_ev_angstrom, step), abs=1e-6)


@pytest.mark.parametrize("charge", [0, 1])
@pytest.mark.parametrize("smiles", ["O=[N+]([O-])c1ccc(/C=C/c2ccc(N(C)C)cc2)cc1", "c1ccccc1", IRIDIUM_COMPLEX])
def test_default_tolerance_in_single_precision_is_close_to_converged(smiles, charge):
    geometry = build_geometry(smiles, charge)
    actual, expected = solve_natively(geometry), solve_natively(geometry, 1e-6)
    assert actual.energy_ev == pytest.approx(expected.energy_ev, abs=2e-4)
    assert actual.orbitals.energies_ev == pytest.approx(expected.orbitals.energies_ev, abs=8e-3)
    assert actual.gradient_ev_angstrom == pytest.approx(expected.gradient_ev_angstrom, abs=0.01)


@given(seed=st.integers(0, 1000))
def test_overlap_integrals_match_tabulated_overlap(seed):
    geometry = Geometry(np.array([1, 6, 16, 53, 77]), np.random.default_rng(seed).normal(scale=2, size=(5, 3)))
    engine = MultipoleIntegrals(MoleculeParameters(geometry.atomic_numbers))
    overlap = engine.compute_integrals(geometry.positions_angstrom / ANGSTROM_PER_BOHR)[:, 0]
    assert overlap == pytest.approx(compute_overlap_matrix(geometry, geometry), abs=2e-5)


@given(seed=st.integers(0, 1000), electron_count=st.integers(0, 16), scale=st.sampled_from([0, 1e-3, 1e-2, 1]))
def test_occupations_conserve_electrons_and_decrease_with_energy(seed, electron_count, scale):
    energies = np.sort(np.random.default_rng(seed).normal(scale=scale, size=8))
    occupations, entropy_energy = compute_occupations(energies, ((electron_count + 1) // 2, electron_count // 2))
    assert occupations.sum() == pytest.approx(electron_count, abs=1e-9)
    assert (np.diff(occupations) <= 1e-12).all()
    assert entropy_energy <= 0


def test_state_surface_gives_same_solution_as_cold_start():
    geometry = build_geometry("O=Cc1cccs1")
    parent, cation = NativeGfn2Surface(geometry), replace(geometry, charge=1)
    parent.solve(geometry.positions_angstrom)
    result = parent.create_state_surface(cation).solve(geometry.positions_angstrom)
    assert result.charges.sum() == pytest.approx(1, abs=1e-4)
    assert result.energy_ev == pytest.approx(solve_natively(cation).energy_ev, abs=2e-4)


def test_unconverged_scf_falls_back_to_xtb(monkeypatch):
    geometry = build_geometry("O=Cc1cccs1")
    expected = solve_natively(geometry).energy_ev
    monkeypatch.setattr(surface, "_MAX_ITERATION_COUNT", 2)
    result = NativeGfn2Surface(geometry).solve_without_gradient(geometry.positions_angstrom)
    assert result.energy_ev == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("numbers", [[6, 8], [6, 6]])
def test_coincident_atoms_are_rejected(numbers):
    geometry = Geometry(np.array(numbers), np.zeros((2, 3)))
    with pytest.raises(ItemError, match="coincide"):
        NativeGfn2Surface(geometry).solve(geometry.positions_angstrom)


def test_triplet_surface_matches_xtb():
    geometry = build_geometry("O=Cc1cccs1")
    actual = NativeGfn2Surface(geometry, 1e-6, is_triplet=True).solve(geometry.positions_angstrom)
    expected = Gfn2Surface(geometry, 0.01, is_triplet=True).solve(geometry.positions_angstrom)
    assert actual.energy_ev > solve_natively(geometry).energy_ev + 1
    assert actual.energy_ev == pytest.approx(expected.energy_ev, abs=1e-4)
    assert actual.gradient_ev_angstrom == pytest.approx(expected.gradient_ev_angstrom, abs=2e-4)
