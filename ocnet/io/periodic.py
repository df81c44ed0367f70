"""Unwrapping of a frame whose atoms lie in a periodic cell."""

from itertools import product

import numpy as np
from ase.geometry import find_mic
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ocnet.arrays import Array
from ocnet.chem.connectivity import compute_distance_matrix, get_covalent_radii_angstrom, is_bonded
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import MAX_ATOM_COUNT
from ocnet.errors import ItemError

_BOND_TOLERANCE_ANGSTROM = 0.4
_MAX_COINCIDENT_DISTANCE_ANGSTROM = 0.3
_MAX_CONTACT_DISTANCE_ANGSTROM = 5.0
_LATTICE_LENGTH_RANGE_ANGSTROM = (1.0, 1e5)
_MIN_CELL_SINE = 0.01


def unwrap_molecules(geometry: Geometry, lattice_angstrom: Array) -> Geometry:
    """Return `geometry` with whole molecules, each at its closest periodic image.

    A frame whose molecules are already whole and in contact is unchanged, as for a dimer cut from a crystal.

    Args:
        geometry: The frame.
        lattice_angstrom: (3, 3) the lattice vectors as rows. The row of a nonperiodic direction is zero.

    Raises:
        ItemError: The lattice is degenerate, or the bonds extend through it, as in a polymer.
    """
    if len(geometry) > MAX_ATOM_COUNT:
        raise ItemError("unsupported", f"the periodic frame has {len(geometry)} atoms; the limit is {MAX_ATOM_COUNT}")
    is_periodic = lattice_angstrom.any(axis=1)
    _validate_lattice(lattice_angstrom[is_periodic])
    positions = geometry.positions_angstrom
    vectors = np.array([find_mic(positions - origin, lattice_angstrom, is_periodic)[0] for origin in positions])
    image_distances, direct_distances = np.linalg.norm(vectors, axis=2), compute_distance_matrix(positions)
    if np.triu(image_distances < _MAX_COINCIDENT_DISTANCE_ANGSTROM, 1).any():
        return geometry  # One molecule is a lattice translation of another, so the frame is not wrapped.

    radii = get_covalent_radii_angstrom(geometry.atomic_numbers)
    radius_sums = np.add.outer(radii, radii)
    bonds = is_bonded(image_distances, radius_sums, tolerance_angstrom=_BOND_TOLERANCE_ANGSTROM)
    is_whole = np.allclose(direct_distances[bonds], image_distances[bonds])
    if not is_whole or connected_components(direct_distances < _MAX_CONTACT_DISTANCE_ANGSTROM)[0] > 1:
        positions = _unwrap_along_spanning_tree(positions[0], vectors, image_distances - radius_sums)

    for shift in np.array(list(product((-1, 0, 1), repeat=3))) @ lattice_angstrom:
        distances = cdist(positions, positions + shift)
        if shift.any() and is_bonded(distances, radius_sums, tolerance_angstrom=_BOND_TOLERANCE_ANGSTROM).any():
            raise ItemError("unsupported", "the bonds extend through the lattice, as in a polymer or a network")
    return Geometry(geometry.atomic_numbers, positions, geometry.charge)


def _validate_lattice(vectors: Array) -> None:
    lower, upper = _LATTICE_LENGTH_RANGE_ANGSTROM
    if np.all(np.abs(vectors) < upper):
        lengths = np.linalg.norm(vectors, axis=1)
        if (
            lengths.min() >= lower
            and np.linalg.svd(vectors / lengths[:, None], compute_uv=False).min() > _MIN_CELL_SINE
        ):
            return
    raise ItemError("input", f"the lattice vectors must be independent, and between {lower:g} and {upper:g} Å long")


def _unwrap_along_spanning_tree(origin: Array, vectors: Array, gaps: Array) -> Array:
    """Run Prim's algorithm on `gaps`: it follows all bonds of a molecule before the closest contact to the next."""
    positions = np.tile(origin, (len(gaps), 1))
    is_visited = np.arange(len(gaps)) == 0
    parents, smallest_gaps = np.zeros(len(gaps), int), gaps[0].copy()
    for _ in range(len(gaps) - 1):
        atom = np.where(is_visited, np.inf, smallest_gaps).argmin()
        positions[atom] = positions[parents[atom]] + vectors[parents[atom], atom]
        is_visited[atom] = True
        is_closer = gaps[atom] < smallest_gaps
        parents[is_closer], smallest_gaps[is_closer] = atom, gaps[atom, is_closer]
    return positions
