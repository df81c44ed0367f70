"""Electronic polarization of a film by a carrier, which screens its field and lowers its energy."""

import numpy as np
from rdkit.Chem import GetPeriodicTable
from scipy.spatial.distance import cdist

from ocnet.arrays import Array
from ocnet.film.pairs import find_close_points
from ocnet.film.state import Film
from ocnet.units import COULOMB_EV_ANGSTROM

# Between these distances beyond the largest molecular radius, explicit atoms are switched to a continuum.
_SWITCHING_RANGE_ANGSTROM = np.array([6.0, 14.0])


def compute_screening_factor(permittivity: float) -> float:
    """Return the carrier's local field on another molecule over its vacuum field, for ε = `permittivity`.

    This is 1/ε times the Lorentz factor (ε + 2)/3. 1/ε alone gives the macroscopic field, which includes that of the
    molecule's own induced dipole.
    """
    return (permittivity + 2) / (3 * permittivity)


def compute_polarization_energy_ev(film: Film, populations: Array, permittivity: float) -> Array:
    """Return the (carriers, molecules) energies −½ Σ α E², summed over the atoms of all other molecules.

    Args:
        film: The film or crystal.
        populations: (carriers, atoms) distribution of a unit charge over each molecule.
        permittivity: Relative permittivity, which sets the polarizability by the Clausius–Mossotti relation.
    """
    positions, centers = film.positions_angstrom, film.centers_angstrom
    susceptibility = 3 / (4 * np.pi) * (permittivity - 1) / (permittivity + 2)
    volumes = np.array([GetPeriodicTable().GetRvdw(number) for number in film.atomic_numbers.tolist()]) ** 3
    polarizabilities_angstrom3 = susceptibility * film.volume_angstrom3 * volumes / volumes.sum()
    max_radius = np.linalg.norm(positions - centers[film.atom_molecule_indices], axis=1).max()
    inner_radius, outer_radius = max_radius + _SWITCHING_RANGE_ANGSTROM
    site, neighbor, shift, _ = find_close_points(centers, film.cell_angstrom, outer_radius + max_radius)
    atoms_by_site = np.split(np.arange(len(volumes)), film.atom_offsets[1:-1])
    pairs_by_site = np.split(np.argsort(site, kind="stable"), np.cumsum(np.bincount(site))[:-1])

    continuum_term = 2 * np.pi * susceptibility * (1 / inner_radius + 1 / outer_radius)
    sums = np.full((len(populations), len(film)), continuum_term)
    for index, (atoms, pairs) in enumerate(zip(atoms_by_site, pairs_by_site, strict=True)):
        pairs = pairs[(neighbor[pairs] != index) | shift[pairs].any(axis=1)]
        neighbor_atoms = np.concatenate([atoms_by_site[molecule] for molecule in neighbor[pairs]])
        translations = np.repeat(shift[pairs] @ film.cell_angstrom, np.diff(film.atom_offsets)[neighbor[pairs]], axis=0)
        points = positions[neighbor_atoms] + translations - centers[index]
        switch = np.interp(1 / np.linalg.norm(points, axis=1), [1 / outer_radius, 1 / inner_radius], [0, 1])
        points, weights = points[switch > 0], (switch * polarizabilities_angstrom3[neighbor_atoms])[switch > 0]
        sources = positions[atoms] - centers[index]
        inverse_cubes = cdist(points, sources) ** -3
        for carrier, charges in enumerate(populations[:, atoms]):
            field = (inverse_cubes @ charges)[:, None] * points - inverse_cubes @ (charges[:, None] * sources)
            sums[carrier, index] += weights @ np.sum(field**2, axis=1)
    return -COULOMB_EV_ANGSTROM * compute_screening_factor(permittivity) * sums / 2
