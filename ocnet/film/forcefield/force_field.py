"""The force field of one molecule, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.film.state import Species

_VOLUME_GRID_ANGSTROM = 0.4


@dataclass(frozen=True, eq=False)
class ForceField:
    """Bonds, angles and stiff dihedrals have their minima at `geometry`. Rotors have the potential Σₙ cₙ cos nφ."""

    species: Species
    geometry: Geometry
    radii_angstrom: Array  # (atoms,) half the distance at the Lennard-Jones minimum
    well_depths_ev: Array  # (atoms,)
    exclusions: IntArray  # (n, 2) pairs with no Lennard-Jones or Coulomb term
    bonds: IntArray  # (n, 2)
    angles: IntArray  # (n, 3)
    stiff_dihedrals: IntArray  # (n, 4)
    stiffness_ev: Array  # (n,) per rad²
    rotor_dihedrals: IntArray  # (m, 4)
    rotor_cosines_ev: Array  # (m, 4) c₁ to c₄
    is_racemic: bool  # No stereocenter is assigned, so half of a film's molecules are the mirror image.

    def mirror(self) -> Self:
        """Return the force field of the enantiomer."""
        return replace(self, geometry=self.geometry.with_positions(-self.geometry.positions_angstrom))

    @cached_property
    def volume_angstrom3(self) -> float:
        """The van der Waals volume: the union of the spheres of radius σ/2 around the atoms."""
        from scipy.spatial import KDTree  # Deferred: the GPU check imports this module without SciPy.

        positions, radii = self.geometry.positions_angstrom, self.radii_angstrom / 2 ** (1 / 6)
        lower, upper = positions.min(axis=0) - radii.max(), positions.max(axis=0) + radii.max()
        grid = np.mgrid[tuple(slice(*bounds, _VOLUME_GRID_ANGSTROM) for bounds in zip(lower, upper, strict=True))]
        points_by_atom = KDTree(grid.reshape(3, -1).T).query_ball_point(positions, radii)
        return len(set().union(*points_by_atom)) * _VOLUME_GRID_ANGSTROM**3


def compute_angles_rad(positions: Array, triples: IntArray) -> Array:
    """Return the angle at the middle atom of each row of `triples`, which index `positions`."""
    left, right = (positions[triples[:, end]] - positions[triples[:, 1]] for end in (0, 2))
    return np.arctan2(np.linalg.norm(np.cross(left, right), axis=1), np.vecdot(left, right))


def compute_dihedrals_rad(positions: Array, quadruples: IntArray) -> Array:
    """Return the dihedral of each row of `quadruples`, which index `positions`, with IUPAC's sign and 0 for cis."""
    first, axis, last = np.diff(positions[quadruples], axis=1).swapaxes(0, 1)
    first_normal, last_normal = np.cross(first, axis), np.cross(axis, last)
    return np.arctan2(
        np.linalg.norm(axis, axis=1) * np.vecdot(first, last_normal), np.vecdot(first_normal, last_normal)
    )
