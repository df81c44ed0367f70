import numpy as np
import openmm
import pytest
from rdkit import Chem
from rdkit.Chem.rdMolTransforms import SetDihedralDeg
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.film.forcefield.charges import compute_partial_charges
from ocnet.film.forcefield.force_field import compute_dihedrals_rad
from ocnet.film.forcefield.openmm_system import build_system, get_positions_angstrom, get_potential_energy_ev
from ocnet.film.forcefield.topology import find_topology
from ocnet.quantum.engines.gfn2 import compute_single_point
from ocnet.quantum.engines.multipoles import compute_atomic_dipoles
from ocnet.quantum.optimization.minimizer import relax_geometry
from ocnet.units import DEBYE_PER_E_ANGSTROM

IRPPY3 = "[Ir+3].[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1.[c-]1ccccc1-c1ccccn1"
BIPHENYL = "c1ccccc1-c1ccccc1"
# Together they contain all 15 elements.
RIGID = ["F[B-]1(F)n2cccc2C=C2C=CC=[N+]12", "Ic1cc(Cl)c(Br)c2n[se]nc12", "O=C1C=C[SiH2]c2c1sc1[GeH2]C=Pc12", IRPPY3]


def minimize_positions(force_field, positions, planar_dihedrals=()):
    system, restraint = build_system([force_field]), openmm.PeriodicTorsionForce()
    for atoms in planar_dihedrals:
        restraint.addTorsion(*atoms.tolist(), 2, np.pi, 1000)
    system.addForce(restraint)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions / 10)
    openmm.LocalEnergyMinimizer.minimize(context, tolerance=0.01)
    return get_positions_angstrom(context), get_potential_energy_ev(context)


def set_dihedral(smiles, force_field, atoms, degrees):
    graph = Chem.Mol(parse_smiles(smiles).graph)
    conformer = Chem.Conformer(graph.GetNumAtoms())
    conformer.SetPositions(force_field.geometry.positions_angstrom)
    graph.AddConformer(conformer)
    SetDihedralDeg(graph.GetConformer(), *map(int, atoms), degrees)
    return graph.GetConformer().GetPositions()


@pytest.mark.parametrize("smiles", RIGID)
def test_force_field_minimum_is_xtb_geometry_for_rigid_molecule(get_force_field, smiles):
    for force_field in (get_force_field(smiles), get_force_field(smiles).mirror()):
        minimum = force_field.geometry.positions_angstrom
        positions, _ = minimize_positions(force_field, minimum + np.random.default_rng(0).normal(0, 0.1, minimum.shape))
        assert pdist(positions) == pytest.approx(pdist(minimum), abs=0.005)


@pytest.mark.parametrize("smiles", RIGID)
def test_charges_conserve_total_charge_and_dipole(get_force_field, smiles):
    point = compute_single_point(get_force_field(smiles).geometry)
    positions, dipole = point.geometry.positions_angstrom, point.dipole_debye / DEBYE_PER_E_ANGSTROM
    assert point.charges @ positions + compute_atomic_dipoles(point).sum(axis=0) == pytest.approx(dipole, abs=0.02)
    assert compute_partial_charges(point) @ positions == pytest.approx(dipole, abs=0.06)
    assert get_force_field(smiles).species.charges_e.sum() == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("name", ["Alq3", "Znq2", "Liq", "CC1=CC(C)=[O+][Pt-2]2(O1)c1ccccc1-c1cccc[n+]12"])
def test_force_field_keeps_coordination_geometry_of_metal_complex(get_force_field, name):
    force_field = get_force_field(name)
    minimum = force_field.geometry.positions_angstrom
    positions, _ = minimize_positions(force_field, minimum + np.random.default_rng(0).normal(0, 0.1, minimum.shape))
    is_heavy = force_field.species.atomic_numbers > 1
    assert pdist(positions[is_heavy]) == pytest.approx(pdist(minimum[is_heavy]), abs=0.03)
    assert force_field.species.charges_e.sum() == pytest.approx(0, abs=1e-8)


def test_charges_are_invariant_to_rigid_motion(get_force_field):
    geometry = get_force_field("Cc1ccsc1").geometry
    moved = geometry.with_positions(Rotation.random(rng=1).apply(geometry.positions_angstrom) + 20)
    assert compute_partial_charges(compute_single_point(moved)) == pytest.approx(
        compute_partial_charges(compute_single_point(geometry)), abs=2e-3
    )


def test_charges_approximate_benzene_quadrupole(get_force_field):
    force_field = get_force_field("c1ccccc1")
    offsets = force_field.geometry.positions_angstrom - force_field.geometry.positions_angstrom.mean(axis=0)
    quadrupole_buckingham = -0.5 * force_field.species.charges_e @ np.sum(offsets**2, axis=1) * DEBYE_PER_E_ANGSTROM
    assert -9 < quadrupole_buckingham < -5  # Measured: −8.7. Mulliken charges alone: −1.7.


def test_force_field_matches_release(get_force_field):
    """If this fails after a deliberate change, increment `FILM_ALGORITHM_VERSION`."""
    force_field = get_force_field("c1csc(-c2cccs2)c1")
    expected_charges_e = [-0.10796, -0.07485, -0.06698, 0.04054, 0.04054, -0.10516]
    assert force_field.species.charges_e[:6] == pytest.approx(expected_charges_e, abs=1e-3)
    assert force_field.rotor_cosines_ev.sum(axis=0) == pytest.approx([0.01839, -0.10517, 0.00692, 0.00214], abs=1e-3)


def test_charges_are_equal_on_nitro_oxygens(get_force_field):
    species = get_force_field("Nc1ccccc1[N+](=O)[O-]").species
    first, second = species.charges_e[species.atomic_numbers == 8]
    assert first == second


def test_torsion_fit_matches_biphenyl_twist_and_barrier(get_force_field):
    force_field = get_force_field(BIPHENYL)
    dihedral = force_field.rotor_dihedrals[:1]
    positions, lowest_ev = minimize_positions(force_field, force_field.geometry.positions_angstrom)
    assert np.abs(np.cos(compute_dihedrals_rad(positions, dihedral))) == pytest.approx(np.cos(np.radians(42)), abs=0.06)
    # The flat molecule is a saddle, and symmetry keeps xTB's minimizer on it.
    flat = set_dihedral(BIPHENYL, force_field, dihedral[0], 0)
    flat -= flat.mean(axis=0)
    flat = flat @ np.linalg.svd(flat)[2].T * (1, 1, 0)
    barrier_ev = (
        relax_geometry(force_field.geometry.with_positions(flat)).energy_ev
        - compute_single_point(force_field.geometry).energy_ev
    )
    assert barrier_ev > 0.05
    assert minimize_positions(force_field, flat, force_field.rotor_dihedrals)[1] - lowest_ev == pytest.approx(
        barrier_ev, abs=0.02
    )


@pytest.mark.parametrize(
    ("smiles", "pattern", "other_degrees"), [("CCCC", "CCCC", 60), ("c1csc(-c2cccs2)c1", "sc-cs", 0)]
)
def test_torsion_fit_matches_xtb_conformer_energy(get_force_field, smiles, pattern, other_degrees):
    force_field = get_force_field(smiles)
    atoms = parse_smiles(smiles).graph.GetSubstructMatch(Chem.MolFromSmarts(pattern))
    starts = [set_dihedral(smiles, force_field, atoms, degrees) for degrees in (180, other_degrees)]
    difference_ev = np.diff([minimize_positions(force_field, start)[1] for start in starts])
    assert difference_ev == pytest.approx(
        np.diff([relax_geometry(force_field.geometry.with_positions(x)).energy_ev for x in starts]), abs=0.012
    )


@pytest.mark.parametrize(
    ("smiles", "rotors"), [(BIPHENYL, 1), ("c1ccccc1C#Cc1ccccc1", 1), ("N#Cc1ccccc1", 0), ("C/C=C/C", 2), (IRPPY3, 0)]
)
def test_topology_counts_rotors(get_force_field, smiles, rotors):
    assert (
        len(find_topology(parse_smiles(smiles).graph, get_force_field(smiles).geometry.positions_angstrom).rotors)
        == rotors
    )


def test_force_field_is_racemic_without_assigned_stereocenter(get_force_field):
    assert get_force_field("CC(F)Cl").is_racemic
    assert not get_force_field("C[C@H](F)Cl").is_racemic


@pytest.mark.parametrize(("smiles", "reason"), [("C[n+]1ccccc1", "charge"), ("c1cc[te]c1", "Te")])
def test_force_field_rejects_unsupported_molecule(get_force_field, smiles, reason):
    with pytest.raises(ItemError, match=reason):
        get_force_field(smiles)
