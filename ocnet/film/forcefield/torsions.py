"""Torsion potentials between conjugated units, fitted to GFN2 energies.

Each distinct rotor is driven through a full turn while the force field relaxes the rest of the molecule, and GFN2 is
solved once at each scan point. One Newton step on the GFN2 gradient then estimates the energy of a scan relaxed by
GFN2 itself, at a fraction of its cost. The cosine series is fitted to that energy minus the other force-field terms.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import openmm

from ocnet.arrays import Array, IntArray
from ocnet.film.forcefield.force_field import ForceField, compute_dihedrals_rad
from ocnet.film.forcefield.openmm_system import (
    ANGSTROM_PER_NM,
    build_system,
    get_positions_angstrom,
    get_potential_energy_ev,
)
from ocnet.film.forcefield.topology import TorsionAxis
from ocnet.quantum.engines.gfn2 import Gfn2Surface, SinglePoint
from ocnet.quantum.optimization.force_constants import compute_force_constants
from ocnet.quantum.optimization.internal_coordinates import InternalCoordinates
from ocnet.units import KJ_MOL_PER_EV

_ORDERS = np.arange(1, 5)
# Half a turn in each direction from the minimum, so that no sweep crosses a steric barrier.
_SWEEPS_RAD = (np.radians(np.arange(0, 181, 30)), np.radians(np.arange(-30, -151, -30)))
# Per rad². The weak restraint on the other rotors substitutes for the torsion terms that they still lack.
_DRIVEN_STIFFNESS_EV, _PASSIVE_STIFFNESS_EV = 40.0, 0.3
# Scan points this far above the lowest have half the weight, since a film rarely samples them.
_HALF_WEIGHT_EV = 0.25
_RIDGE_PENALTY = 0.03
# In the Newton step: the stiffness of a constrained dihedral, and the minimum stiffness of any mode.
_CONSTRAINT_STIFFNESS_EV, _MIN_STIFFNESS_EV_ANGSTROM2 = 100.0, 0.03


def fit_rotors(force_field: ForceField, rotors: Sequence[TorsionAxis], symmetry_classes: IntArray) -> list[Array]:
    """Fit the torsion potentials.

    Args:
        force_field: All other terms of the molecule.
        rotors: The axes to fit.
        symmetry_classes: (atoms,) classes. Rotors whose ends are of the same classes get one potential.

    Returns:
        For each rotor, the (dihedrals, 4) cosine coefficients in eV.

    Raises:
        ItemError: A GFN2 calculation failed.
    """
    if not rotors:
        return []
    end_classes = np.sort([symmetry_classes[rotor.dihedrals[0, 1:3]] for rotor in rotors])
    _, distinct_indices, rotor_types = np.unique(end_classes, axis=0, return_index=True, return_inverse=True)
    dihedral_weights = [_compute_dihedral_weights(rotor, symmetry_classes) for rotor in rotors]

    surface = Gfn2Surface(force_field.geometry)
    design, reference_ev, baseline_ev = [], [], []
    for positions, energy_ev in scan_rotors(force_field, rotors, distinct_indices):
        row = np.zeros((len(distinct_indices), len(_ORDERS)))
        for rotor, rotor_type, weights in zip(rotors, rotor_types, dihedral_weights, strict=True):
            cosines = np.cos(compute_dihedrals_rad(positions, rotor.dihedrals)[:, None] * _ORDERS)
            row[rotor_type] += (weights * cosines).sum(axis=0)
        design.append(row.ravel())
        reference_ev.append(_estimate_relaxed_energy_ev(surface.solve(positions), rotors))
        baseline_ev.append(energy_ev)

    point_weights = 1 / (1 + ((np.array(reference_ev) - min(reference_ev)) / _HALF_WEIGHT_EV) ** 2)
    terms, residuals = (
        values - np.average(values, axis=0, weights=point_weights)
        for values in (design, np.subtract(reference_ev, baseline_ev))
    )
    normal_matrix = terms.T * point_weights @ terms + _RIDGE_PENALTY * np.eye(terms.shape[1])
    series = np.linalg.solve(normal_matrix, terms.T * point_weights @ residuals).reshape(-1, len(_ORDERS))
    return [weights * series[rotor_type] for rotor_type, weights in zip(rotor_types, dihedral_weights, strict=True)]


def _compute_dihedral_weights(rotor: TorsionAxis, symmetry_classes: IntArray) -> Array:
    """Return the (dihedrals, orders) weights that divide a rotor's series among its dihedrals.

    Even orders describe conjugation and apply to all. Odd orders distinguish cis from trans and apply to one type.
    """
    types = [min(classes, classes[::-1]) for classes in symmetry_classes[rotor.dihedrals].tolist()]
    is_primary = np.array([dihedral_type == max(types) for dihedral_type in types])
    is_active = is_primary[:, None] | (_ORDERS % 2 == 0)
    return is_active / is_active.sum(axis=0)


def _estimate_relaxed_energy_ev(point: SinglePoint, rotors: Sequence[TorsionAxis]) -> float:
    """Return E − ½ gᵀH⁻¹g, with the minimizer's model Hessian and all rotors constrained."""
    coordinates = InternalCoordinates.from_geometry(point.geometry)
    constants = compute_force_constants(coordinates, point)
    axes = {frozenset(rotor.dihedrals[0, 1:3].tolist()) for rotor in rotors}
    constrained = np.flatnonzero([frozenset(atoms[1:3]) in axes for atoms in coordinates.torsions.tolist()])
    constants[constrained - len(coordinates.torsions) - len(coordinates.impropers)] = _CONSTRAINT_STIFFNESS_EV
    _, wilson = coordinates.evaluate(point.geometry.positions_angstrom)
    gradient = point.gradient_ev_angstrom.ravel()
    hessian = (wilson.T * constants @ wilson).toarray() + _MIN_STIFFNESS_EV_ANGSTROM2 * np.eye(len(gradient))
    return point.energy_ev - float(gradient @ np.linalg.solve(hessian, gradient)) / 2


def scan_rotors(
    force_field: ForceField, rotors: Sequence[TorsionAxis], driven_indices: IntArray
) -> Iterator[tuple[Array, float]]:
    """Yield the positions and the energy of `force_field` at each scan point of each of `rotors[driven_indices]`."""
    start = force_field.geometry.positions_angstrom
    dihedrals = np.concatenate([rotor.dihedrals for rotor in rotors])
    rotor_indices = np.repeat(np.arange(len(rotors)), [len(rotor.dihedrals) for rotor in rotors])
    start_angles = compute_dihedrals_rad(start, dihedrals)

    restraint = openmm.CustomTorsionForce(
        "enabled * weight * select(rotor - driven, k_passive * (1 - cos(twist)), k_driven * (1 - cos(twist - offset)));"
        "twist = theta - theta0"
    )
    for name in ("rotor", "weight", "theta0"):
        restraint.addPerTorsionParameter(name)
    stiffnesses = {"k_passive": _PASSIVE_STIFFNESS_EV, "k_driven": _DRIVEN_STIFFNESS_EV}
    for name, value in ({"enabled": 0, "driven": 0, "offset": 0} | stiffnesses).items():
        restraint.addGlobalParameter(name, value)
    for atoms, index, angle in zip(dihedrals.tolist(), rotor_indices.tolist(), start_angles.tolist(), strict=True):
        restraint.addTorsion(*atoms, (index, KJ_MOL_PER_EV / len(rotors[index].dihedrals), angle))
    system = build_system([force_field])
    system.addForce(restraint)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), openmm.Platform.getPlatformByName("Reference"))

    for index in driven_indices.tolist():
        context.setParameter("driven", index)
        for sweep in _SWEEPS_RAD:
            context.setPositions(start / ANGSTROM_PER_NM)
            for offset in sweep:
                context.setParameter("offset", offset)
                context.setParameter("enabled", 1)
                openmm.LocalEnergyMinimizer.minimize(context, tolerance=2.0, maxIterations=500)
                context.setParameter("enabled", 0)
                yield get_positions_angstrom(context), get_potential_energy_ev(context)
