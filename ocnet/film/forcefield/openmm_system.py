"""Conversion of force fields to an OpenMM system, in its units (nm, kJ/mol, ps)."""

from collections.abc import Sequence

import numpy as np
import openmm
from numpy.polynomial.chebyshev import cheb2poly

from ocnet.arrays import Array
from ocnet.film.forcefield.force_field import ForceField, compute_angles_rad, compute_dihedrals_rad
from ocnet.units import KJ_MOL_PER_EV

ANGSTROM_PER_NM = 10.0
DEFAULT_CUTOFF_ANGSTROM = 9.0
# Masses and bond stiffness do not affect the packing, but together they limit the time step. An atom's mass therefore
# grows with its degree, which preserves a hydrocarbon's total, and bonds have a quarter of their real stiffness.
_BASE_MASS_DALTON, _MASS_PER_BOND_DALTON = 1.5, 3.0
_BOND_STIFFNESS_EV_ANGSTROM2 = 11.0
_ANGLE_STIFFNESS_EV = 4.5


def build_system(
    molecules: Sequence[ForceField],
    edge_angstrom: float | None = None,
    cutoff_angstrom: float = DEFAULT_CUTOFF_ANGSTROM,
) -> openmm.System:
    """Build the system, with reaction-field electrostatics.

    Args:
        molecules: One force field for each molecule.
        edge_angstrom: The edge of the periodic cube, or None for a vacuum.
        cutoff_angstrom: The cutoff of the nonbonded terms.
    """
    system = openmm.System()
    nonbonded = openmm.NonbondedForce()
    nonbonded.setCutoffDistance(cutoff_angstrom / ANGSTROM_PER_NM)
    nonbonded.setNonbondedMethod(nonbonded.CutoffPeriodic if edge_angstrom else nonbonded.CutoffNonPeriodic)
    if edge_angstrom:
        system.setDefaultPeriodicBoxVectors(*np.eye(3) * edge_angstrom / ANGSTROM_PER_NM)
    terms = {
        _add_nonbonded: nonbonded,
        _add_bonds: openmm.HarmonicBondForce(),
        _add_angles: openmm.HarmonicAngleForce(),
        _add_stiff_dihedrals: openmm.PeriodicTorsionForce(),
        _add_rotors: openmm.RBTorsionForce(),
    }
    for molecule in molecules:
        for add_terms, force in terms.items():
            add_terms(force, molecule, system.getNumParticles())
        for degree in np.bincount(molecule.bonds.ravel()).tolist():
            system.addParticle(_BASE_MASS_DALTON + _MASS_PER_BOND_DALTON * degree)
    for force in terms.values():
        system.addForce(force)
    return system


def get_positions_angstrom(context: openmm.Context) -> Array:
    """Return the (atoms, 3) positions of `context`, not wrapped into the box."""
    return context.getState(positions=True).getPositions(asNumpy=True).value_in_unit(openmm.unit.angstrom)


def get_potential_energy_ev(context: openmm.Context) -> float:
    """Return the potential energy of `context`."""
    energy = context.getState(energy=True).getPotentialEnergy()
    return energy.value_in_unit(openmm.unit.kilojoule_per_mole) / KJ_MOL_PER_EV


def _add_nonbonded(force: openmm.NonbondedForce, molecule: ForceField, offset: int) -> None:
    sigmas = molecule.radii_angstrom * 2 ** (5 / 6) / ANGSTROM_PER_NM
    for atom in np.column_stack([molecule.species.charges_e, sigmas, molecule.well_depths_ev * KJ_MOL_PER_EV]).tolist():
        force.addParticle(*atom)
    for pair in (molecule.exclusions + offset).tolist():
        force.addException(*pair, 0.0, 1.0, 0.0)


def _add_bonds(force: openmm.HarmonicBondForce, molecule: ForceField, offset: int) -> None:
    lengths = np.linalg.norm(np.subtract(*molecule.geometry.positions_angstrom[molecule.bonds.T]), axis=1)
    for atoms, length in zip((molecule.bonds + offset).tolist(), lengths.tolist(), strict=True):
        force.addBond(
            *atoms, length / ANGSTROM_PER_NM, _BOND_STIFFNESS_EV_ANGSTROM2 * KJ_MOL_PER_EV * ANGSTROM_PER_NM**2
        )


def _add_angles(force: openmm.HarmonicAngleForce, molecule: ForceField, offset: int) -> None:
    equilibrium_angles = compute_angles_rad(molecule.geometry.positions_angstrom, molecule.angles)
    for atoms, angle in zip((molecule.angles + offset).tolist(), equilibrium_angles.tolist(), strict=True):
        force.addAngle(*atoms, angle, _ANGLE_STIFFNESS_EV * KJ_MOL_PER_EV)


def _add_stiff_dihedrals(force: openmm.PeriodicTorsionForce, molecule: ForceField, offset: int) -> None:
    """Add k·(1 − cos(φ − φ₀)), in OpenMM's form k·(1 + cos(φ − phase))."""
    phases = compute_dihedrals_rad(molecule.geometry.positions_angstrom, molecule.stiff_dihedrals) + np.pi
    values = np.column_stack([phases, molecule.stiffness_ev * KJ_MOL_PER_EV])
    for atoms, value in zip((molecule.stiff_dihedrals + offset).tolist(), values.tolist(), strict=True):
        force.addTorsion(*atoms, 1, *value)


def _add_rotors(force: openmm.RBTorsionForce, molecule: ForceField, offset: int) -> None:
    """Add each cosine series as one Ryckaert–Bellemans term, a polynomial in −cos φ."""
    for atoms, cosines in zip((molecule.rotor_dihedrals + offset).tolist(), molecule.rotor_cosines_ev, strict=True):
        powers = cheb2poly([0, *cosines * KJ_MOL_PER_EV])
        force.addTorsion(*atoms, *np.pad(powers, (0, 6 - len(powers))) * (-1) ** np.arange(6))
