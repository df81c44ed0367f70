"""The number of molecules in a box, and their initial positions."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from ocnet.arrays import Array, IntArray
from ocnet.film.forcefield.force_field import ForceField

# Van der Waals volume over box volume. Close-packed crystals reach the maximum.
_DILUTE_PACKING_FRACTION, MELT_PACKING_FRACTION, MAX_PACKING_FRACTION = 0.2, 0.5, 0.75
# A bond through a ring would bring two atoms within 2 Å. The voxel grid can reduce this clearance by up to 1 Å.
_CLEARANCE_ANGSTROM = 3.3
_VOXEL_ANGSTROM = 0.6
_MAX_ATTEMPTS_PER_MOLECULE = 500


def compute_box_edge_angstrom(molecules: Sequence[ForceField], packing_fraction: float) -> float:
    """Return the edge of the cube that `molecules` fill to `packing_fraction`."""
    return float(np.cbrt(sum(molecule.volume_angstrom3 for molecule in molecules) / packing_fraction))


def count_molecules(
    force_fields: Sequence[ForceField], mass_weights: Sequence[float], target_count: int, min_edge_angstrom: float
) -> IntArray:
    """Return the number of molecules of each species, which is at least one.

    Args:
        force_fields: One for each species.
        mass_weights: The relative total mass of each species.
        target_count: The total, unless the box would be too small.
        min_edge_angstrom: At the densest packing, the box must be at least this long, and longer than any molecule.
    """
    mole_fractions = np.array(mass_weights) / [force_field.species.masses_dalton.sum() for force_field in force_fields]
    mole_fractions /= mole_fractions.sum()
    volumes = np.array([force_field.volume_angstrom3 for force_field in force_fields]) / MAX_PACKING_FRACTION
    edge = max(
        min_edge_angstrom, *(pdist(force_field.geometry.positions_angstrom).max() for force_field in force_fields)
    )
    counts = np.ones(len(force_fields), dtype=int)
    while counts.sum() < target_count or counts @ volumes < edge**3:
        counts[np.argmax(mole_fractions * (counts.sum() + 1) - counts)] += 1
    return counts


def scatter_molecules(molecules: Sequence[ForceField], rng: np.random.Generator) -> tuple[Array, float]:
    """Return the atom positions of `molecules` in poses drawn from `rng`, without contacts, and the edge of the box."""
    edge = compute_box_edge_angstrom(molecules, _DILUTE_PACKING_FRACTION)
    while (positions := _try_insert_molecules(molecules, edge, rng)) is None:
        edge *= 1.1
    return positions, edge


def _try_insert_molecules(molecules: Sequence[ForceField], edge: float, rng: np.random.Generator) -> Array | None:
    voxels_per_axis = int(np.ceil(edge / _VOXEL_ANGSTROM))
    spacing = edge / voxels_per_axis
    radius = int(_CLEARANCE_ANGSTROM / spacing)
    sphere = np.argwhere(np.ones((2 * radius + 1,) * 3)) - radius
    sphere = sphere[np.linalg.norm(sphere, axis=1) * spacing <= _CLEARANCE_ANGSTROM]
    is_blocked = np.zeros((voxels_per_axis,) * 3, dtype=bool)
    inserted = []
    for molecule in molecules:
        for _ in range(_MAX_ATTEMPTS_PER_MOLECULE):
            positions = Rotation.random(rng=rng).apply(molecule.geometry.positions_angstrom) + rng.random(3) * edge
            voxels = np.floor(positions / spacing).astype(int)
            if not is_blocked[*(voxels % voxels_per_axis).T].any():
                break
        else:
            return None
        is_blocked[*((voxels[:, None] + sphere) % voxels_per_axis).T] = True
        inserted.append(positions)
    return np.concatenate(inserted)
