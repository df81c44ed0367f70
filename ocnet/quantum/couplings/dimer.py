"""Separation of a dimer's atoms into its two molecules."""

import numpy as np

from ocnet.arrays import BoolArray, IntArray
from ocnet.chem.connectivity import compute_distance_matrix, find_bonds, get_covalent_radii_angstrom
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import MAX_ATOM_COUNT

# Distances as multiples of the sum of two covalent radii.
MAX_BOND_SCALE = 1.3
_MIN_BOND_SCALE = 0.5


def split_dimer(frame: Geometry) -> tuple[Geometry, Geometry]:
    """Return the molecule of `frame` that contains the first atom, and the other. Both keep the order of their atoms.

    Raises:
        ItemError: `frame` is charged or too large, has coincident atoms, or is not exactly two fragments.
    """
    validate_dimer_frame(frame)
    fragment_indices = find_connected_components(find_bonds(frame, scale=MAX_BOND_SCALE))
    if (fragment_count := fragment_indices.max() + 1) != 2:
        description = (
            "one molecule, or two that collide; select the halves of a covalent dimer with `first_atoms`"
            if fragment_count == 1
            else f"{fragment_count} fragments; are the coordinates in Å?"
        )
        raise ItemError("input", f"a dimer must be two molecules; these atoms form {description}")
    first, second = (
        Geometry(frame.atomic_numbers[fragment_indices == index], frame.positions_angstrom[fragment_indices == index])
        for index in range(2)
    )
    return first, second


def find_connected_components(bonded: BoolArray) -> IntArray:
    """Return the index of the molecule of each atom, given the adjacency matrix `bonded`. Atom 0 is in molecule 0."""
    from scipy.sparse.csgraph import connected_components  # Only the workers need SciPy.

    return connected_components(bonded, directed=False)[1]


def validate_dimer_frame(frame: Geometry) -> None:
    """Raise `ItemError` if `frame` is charged or too large, or has coincident atoms."""
    if len(frame) > 2 * MAX_ATOM_COUNT:
        raise ItemError("unsupported", f"{len(frame)} atoms is over the limit of {2 * MAX_ATOM_COUNT} for a dimer")
    if frame.charge:
        raise ItemError("unsupported", f"couplings require neutral molecules; got charge {frame.charge:+}")
    radii = get_covalent_radii_angstrom(frame.atomic_numbers)
    relative_distances = compute_distance_matrix(frame.positions_angstrom) / np.add.outer(radii, radii)
    for first, second in np.argwhere(np.triu(relative_distances < _MIN_BOND_SCALE, 1))[:1] + 1:
        raise ItemError("input", f"atoms {first} and {second} nearly coincide; are the coordinates in Å?")
