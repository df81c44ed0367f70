"""Partial charges that reproduce each atom's GFN2 charge and dipole.

GFN2's Mulliken charges alone give benzene a fifth of its quadrupole, and pyridine no lone pair: the remainder is in
the atomic dipoles. Each of those is represented here by small charges on the atom and its neighbors.
"""

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.connectivity import compute_distance_matrix, find_bonds, get_covalent_radii_angstrom
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.film.forcefield.topology import compute_symmetry_classes
from ocnet.film.state import Species
from ocnet.quantum.engines.gfn2 import SinglePoint, compute_single_point
from ocnet.quantum.engines.multipoles import compute_atomic_dipoles

# Bounds the charges that represent a dipole normal to a nearly planar or linear neighborhood.
_REGULARIZATION_ANGSTROM2 = 0.01
_BOND_LENGTH_SCALE = 1.25


def build_charged_species(molecule: Molecule, geometry: Geometry) -> Species:
    """Return the species of `molecule`, with the charges at `geometry` averaged over equivalent atoms.

    Raises:
        ItemError: The GFN2 calculation failed.
    """
    classes = compute_symmetry_classes(molecule.graph)
    class_totals = np.bincount(classes, compute_partial_charges(compute_single_point(geometry)))
    return Species.from_molecule(molecule, class_totals[classes] / np.bincount(classes)[classes])


def compute_partial_charges(point: SinglePoint) -> Array:
    """Return each atom's Mulliken charge in `point`, plus the least-norm neutral set of charges that has its dipole.

    Hydrogens on a saturated carbon transfer their charge to it. An alkyl chain has almost no external field, and
    charges along it would only bias its torsions.
    """
    numbers, positions = point.geometry.atomic_numbers, point.geometry.positions_angstrom
    radii = get_covalent_radii_angstrom(numbers)
    reduced_distances = compute_distance_matrix(positions) / (radii[:, None] + radii)
    bonded = find_bonds(point.geometry, scale=_BOND_LENGTH_SCALE)
    is_charge_site = (numbers > 1) | ~bonded[(numbers == 6) & (bonded.sum(axis=1) == 4)].any(axis=0)
    # Row a of each matrix selects the sites that receive atom a's charge, and the charges for its dipole.
    assignment = np.eye(len(numbers))[np.where(is_charge_site, reduced_distances, np.inf).argmin(axis=1)]
    weights = np.exp(-(reduced_distances**2)) * is_charge_site
    dipoles = compute_atomic_dipoles(point) + point.charges[:, None] * (positions - assignment @ positions)
    offsets = positions - (weights @ positions / weights.sum(axis=1, keepdims=True))[:, None]
    moments = np.einsum("ab,abx,aby->axy", weights, offsets, offsets) + _REGULARIZATION_ANGSTROM2 * np.eye(3)
    gradients = np.linalg.solve(moments, dipoles[..., None])[..., 0]
    return point.charges @ assignment + np.einsum("ab,abx,ax->b", weights, offsets, gradients)
