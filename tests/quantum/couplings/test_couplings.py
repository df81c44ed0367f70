import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscf import gto
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError, ItemError
from ocnet.quantum.couplings import dft, frozen_monomer
from ocnet.quantum.couplings.diffuse_orbitals import DiffuseOrbitals, compute_diffuse_overlap
from ocnet.quantum.couplings.dimer import split_dimer
from ocnet.quantum.couplings.hartree_potential import compute_electrostatic_potential
from ocnet.quantum.couplings.projection import FrontierOrbitals, project_hamiltonian
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.engines.dft import build_kohn_sham, converge_scf
from ocnet.workflows.couple import couple
from ocnet.workflows.pair_couplings import compute_couplings

FAST, DFT = CouplingSettings(), CouplingSettings("dft")
ETHYLENE = Geometry(
    np.array([6, 6, 1, 1, 1, 1]),
    np.array([[0.667, 0, 0], [-0.667, 0, 0], *([x, y, 0] for x in (1.232, -1.232) for y in (0.923, -0.923))]),
)
RING = np.array([[np.cos(angle), np.sin(angle), 0] for angle in np.arange(6) * np.pi / 3])
BENZENE = Geometry(np.repeat([6, 1], 6), np.vstack([1.39 * RING, 2.47 * RING]))


def compute_dimer_coupling(first, second, settings):
    return compute_couplings([first, second], np.array([0]), np.array([1]), np.zeros((1, 3)), settings)[0]


def transform_geometry(geometry, shift, rotation_vector=(0, 0, 0)):
    return geometry.with_positions(Rotation.from_rotvec(rotation_vector).apply(geometry.positions_angstrom) + shift)


def build_aligned_geometry(smiles):
    geometry = embed(parse_smiles(smiles))
    positions = geometry.positions_angstrom - geometry.positions_angstrom.mean(axis=0)
    return geometry.with_positions(positions @ np.linalg.svd(positions)[2].T)


def merge_and_shuffle(geometries, rng):
    numbers = np.concatenate([geometry.atomic_numbers for geometry in geometries])
    positions, order = (
        np.vstack([geometry.positions_angstrom for geometry in geometries]),
        rng.permutation(len(numbers)),
    )
    return Geometry(numbers[order], positions[order])


@pytest.mark.parametrize("level", [DFT, CouplingSettings("dft", "b3lyp", "6-31g")], ids=["pure", "hybrid"])
def test_dft_coupling_is_half_the_splitting_of_symmetric_dimer(level):
    above = transform_geometry(ETHYLENE, (0, 0, 4))
    scf = converge_scf(build_kohn_sham(merge_and_shuffle([ETHYLENE, above], np.random.default_rng(0)), level.dft))
    splittings_ev = 27.2114 * np.diff(scf.mo_energy)[[14, 16]]
    result = compute_dimer_coupling(ETHYLENE, above, level)
    assert [result.homo.effective_ev, result.lumo.effective_ev] == pytest.approx(splittings_ev / 2, rel=0.02)


@pytest.mark.parametrize("smiles", ["C=CS", "C=CI"], ids=["all electrons", "core potential"])
def test_interface_fock_matches_full_fock_build(smiles):
    pair = ETHYLENE, transform_geometry(build_aligned_geometry(smiles), (0.9, 0.7, 3.7), (0.2, 0.1, 0.9))
    first, second = (frozen_monomer.MonomerSolver(DFT.dft).solve(molecule) for molecule in pair)
    overlap = dft.compute_matrix_elements(first, second)[1]
    full_build = project_hamiltonian(
        first.frontier, second.frontier, 27.2114 * dft.build_full_fock(first, second), overlap
    )
    assert full_build.homo.effective_ev > 0.01
    assert dft.couple_pair(first, second).to_columns() == pytest.approx(full_build.to_columns(), rel=0.015, abs=0.3)


@pytest.mark.parametrize("mirror", [1, -1])
def test_monomer_solver_reuses_solution_for_rigid_copy(monkeypatch, mirror):
    chiral = embed(parse_smiles("[F]ON"))
    solver = frozen_monomer.MonomerSolver(DFT.dft)
    original = solver.solve(chiral)
    monkeypatch.setattr(frozen_monomer, "run_monomer_scf", None)
    copy = solver.solve(transform_geometry(chiral.with_positions(mirror * chiral.positions_angstrom), 3, (1, 2, 3)))
    overlap = copy.occupied.T @ copy.mole.intor("int1e_ovlp") @ copy.occupied
    assert overlap == pytest.approx(np.eye(original.occupied.shape[1]), abs=1e-8)
    points = copy.mole.atom_coords().mean(axis=0) + 2.5 * np.random.default_rng(0).normal(size=(30, 3))
    exact = 2 * np.einsum("pmn,mi,ni->p", copy.mole.intor("int1e_grids", grids=points), copy.occupied, copy.occupied)
    exact -= (copy.mole.atom_charges() / cdist(points, copy.mole.atom_coords())).sum(axis=1)
    assert compute_electrostatic_potential(copy.mole, copy.auxiliary, copy.fitted_density, points) == pytest.approx(
        exact, abs=4e-3
    )


def test_diffuse_overlap_matches_pyscf():
    atoms = [Geometry(np.array([16]), np.array([position])) for position in ([0.0, 0, 0], [1.1, -0.7, 1.9])]
    expansions = [
        DiffuseOrbitals.from_coefficients(atom, np.array([[alpha]]), np.eye(9)[None])
        for atom, alpha in zip(atoms, (0.4, 0.7), strict=True)
    ]
    norms = np.sqrt(compute_diffuse_overlap(expansions[0], expansions[0]).diagonal())
    moles = [
        gto.M(atom=[(16, atom.positions_angstrom[0])], unit="Bohr", basis=[[n, [alpha, 1]] for n in range(3)])
        for atom, alpha in zip(atoms, (0.4, 0.7), strict=True)
    ]
    result, exact = compute_diffuse_overlap(*expansions) / np.outer(norms, norms), gto.intor_cross("int1e_ovlp", *moles)
    assert np.linalg.svdvals(result) == pytest.approx(np.linalg.svdvals(exact))


@pytest.fixture(scope="module")
def heterodimer():
    return build_aligned_geometry("c1ccsc1"), transform_geometry(
        build_aligned_geometry("N#Cc1ccccc1"), (0.8, 0.5, 3.7), (0.1, 0, 0.6)
    )


@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
@pytest.mark.parametrize("degenerate", [False, True])
def test_fast_coupling_is_invariant_to_atom_order_and_orientation(heterodimer, degenerate, seed):
    pair = (BENZENE, transform_geometry(BENZENE, (1.2, 0.5, 3.6), (0.1, 0, 0.3))) if degenerate else heterodimer
    rng = np.random.default_rng(seed)
    frame = transform_geometry(merge_and_shuffle(pair, rng), rng.normal(0, 20, 3), rng.normal(0, 2, 3))
    result = compute_dimer_coupling(*split_dimer(frame), FAST).to_columns()
    assert result == pytest.approx(compute_dimer_coupling(*pair, FAST).to_columns(), rel=0.01, abs=1e-5)


def test_fast_coupling_matches_dft_for_heterodimer():
    pair = (
        build_aligned_geometry("c1ccoc1"),
        transform_geometry(build_aligned_geometry("C=CC=O"), (0.5, 0.6, 3.6), (0.1, 0, 0.6)),
    )
    fast, exact = (compute_dimer_coupling(*pair, level) for level in (FAST, DFT))
    assert fast.homo.effective_ev == pytest.approx(exact.homo.effective_ev, rel=0.2)
    assert fast.lumo.effective_ev == pytest.approx(exact.lumo.effective_ev, rel=0.2)


def test_coupling_sums_degenerate_orbitals():
    """Rotating one ring about the common axis only mixes the two orbitals of its level."""
    eclipsed, staggered = (
        compute_dimer_coupling(BENZENE, transform_geometry(BENZENE, (0, 0, 4), (0, 0, angle)), FAST)
        for angle in (0, 0.5)
    )
    assert eclipsed.homo.total_ev == pytest.approx(np.sqrt(2) * eclipsed.homo.effective_ev, rel=1e-3)
    assert staggered.homo.effective_ev == pytest.approx(eclipsed.homo.effective_ev, rel=0.02)
    assert 0.1 < eclipsed.homo.effective_ev < 0.25


def test_coupling_is_continuous_across_degeneracy_window():
    def compute_coupling_ev(depth_ev):
        frontier = FrontierOrbitals.from_orbitals(np.array([-5 - depth_ev, -5, 0]), np.eye(3), 2)
        cross_block = np.diag([0.1, 0.01, 0.0])[-len(frontier.energies_ev) :, -len(frontier.energies_ev) :]
        hamiltonian = np.kron(np.eye(2), np.diag(frontier.energies_ev)) + np.kron(1 - np.eye(2), cross_block)
        return project_hamiltonian(frontier, frontier, hamiltonian, 0 * cross_block).homo.effective_ev

    values = [compute_coupling_ev(depth) for depth in np.linspace(0, 0.2, 201)]
    assert [values[0], values[-1]] == pytest.approx([np.hypot(0.1, 0.01) / np.sqrt(2), 0.01])
    assert abs(np.diff(values)).max() < 0.002


@pytest.mark.parametrize("level", [FAST, DFT], ids=["fast", "dft"])
def test_coupling_with_offset_matches_translated_molecule(level):
    offsets = np.array([[0.5, 0, 4], [0, 0, 60]])
    near, far = compute_couplings([ETHYLENE], np.zeros(2, dtype=int), np.zeros(2, dtype=int), offsets, level)
    assert near.to_columns() == pytest.approx(
        compute_dimer_coupling(ETHYLENE, transform_geometry(ETHYLENE, offsets[0]), level).to_columns(), 2e-3
    )
    assert max(far.to_columns().values()) < 1e-9


@pytest.mark.parametrize(
    ("shifts", "message"),
    [([0], "one molecule"), ([0, 4, 8], "3 fragments"), ([0, 0.1], "coincide"), ([0, 1.6], "collide")],
)
def test_split_dimer_rejects_invalid_frames(shifts, message):
    with pytest.raises(ItemError, match=message):
        split_dimer(
            merge_and_shuffle(
                [transform_geometry(ETHYLENE, (0, 0, shift)) for shift in shifts], np.random.default_rng(0)
            )
        )


def test_coupling_rejects_radical():
    with pytest.raises(ItemError, match="closed-shell"):
        compute_dimer_coupling(
            ETHYLENE, Geometry(ETHYLENE.atomic_numbers[:5], ETHYLENE.positions_angstrom[:5] + 4), FAST
        )


def test_coupling_settings_reject_functional_without_dft():
    with pytest.raises(InputError, match="only to the dft level"):
        CouplingSettings("fast", "b3lyp")


@pytest.mark.parametrize("level", ["fast", pytest.param("dft", marks=pytest.mark.slow)])
def test_couplings_match_reference_dimers(reference_data, level):
    table = couple(reference_data / "couplings/pw91_dimers.xyz", level, workers=1)
    for orbital in ("homo", "lumo"):
        result, reference = table[f"{orbital}_mev"].to_numpy(), table[f"ref_{orbital}_mev"].cast(float).to_numpy()
        assert np.mean((result - reference) ** 2) < 0.1 * reference.var()
        assert level == "fast" or result == pytest.approx(reference, rel=0.03, abs=1)


def test_monomer_solver_evicts_solutions_beyond_byte_limit(monkeypatch):
    solver = frozen_monomer.MonomerSolver(CouplingSettings("dft", basis="3-21g").dft, max_cache_bytes=100)
    solver.solve(ETHYLENE)
    monkeypatch.setattr(frozen_monomer, "run_monomer_scf", None)
    with pytest.raises(TypeError, match="not callable"):
        solver.solve(ETHYLENE)


@pytest.mark.parametrize("smiles", ["C=CS", "C=CI"], ids=["all electrons", "core potential"])
def test_monomer_scf_in_memory_matches_pyscf_path(monkeypatch, smiles):
    geometry, level = build_aligned_geometry(smiles), CouplingSettings("dft", basis="3-21g").dft
    actual = frozen_monomer.run_monomer_scf(geometry, level)
    monkeypatch.setattr(gto.Mole, "max_memory", 1)
    expected = frozen_monomer.run_monomer_scf(geometry, level)
    assert ("get_veff" in vars(actual), "get_veff" in vars(expected)) == (True, False)
    assert actual.e_tot == pytest.approx(expected.e_tot, abs=1e-4)
    assert actual.mo_energy[:20] == pytest.approx(expected.mo_energy[:20], abs=1e-4)
    density = expected.make_rdm1()
    assert actual.fit_density(density) == pytest.approx(expected.fit_density(density), abs=1e-5)
