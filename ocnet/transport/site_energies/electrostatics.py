"""The electrostatic potential of all other molecules, by particle-mesh Ewald summation."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import erf, erfc

from ocnet.arrays import Array
from ocnet.film.pairs import find_neighbor_pairs
from ocnet.film.settings import PairRule
from ocnet.film.state import Film
from ocnet.transport.site_energies.mesh import PeriodicMesh
from ocnet.units import COULOMB_EV_ANGSTROM

_REAL_SPACE_RULE = PairRule("closest_atom", 6.0)
_EWALD_ALPHA_PER_ANGSTROM = 0.48  # erfc is 5e-5 at the cutoff
_MESH_SPACING_ANGSTROM = 0.6


def compute_external_potential_v(film: Film) -> Array:
    """Return the (atoms,) unscreened potential in `film`, from all other molecules and all periodic images."""
    positions, charges, alpha = film.positions_angstrom, film.charges_e, _EWALD_ALPHA_PER_ANGSTROM
    mesh = PeriodicMesh(film.cell_angstrom, _MESH_SPACING_ANGSTROM)
    reciprocal_kernel = 4 * np.pi * np.exp(-mesh.wavenumbers_squared / (2 * alpha) ** 2) / mesh.wavenumbers_squared
    potential = mesh.sample(reciprocal_kernel * mesh.scatter_points(positions, charges), positions)
    atom_slices = [slice(*film.atom_offsets[index : index + 2]) for index in range(len(film))]
    for atoms in atom_slices:  # The reciprocal sum includes each molecule's own charges.
        distances = np.maximum(cdist(positions[atoms], positions[atoms]), 1e-6)
        potential[atoms] -= erf(alpha * distances) / distances @ charges[atoms]
    pairs = find_neighbor_pairs(film, _REAL_SPACE_RULE)
    for first, second, shift in zip(pairs.first, pairs.second, pairs.shift, strict=True):
        distances = cdist(*(molecule.positions_angstrom for molecule in film.dimer(first, second, shift)))
        real_kernel = erfc(alpha * distances) / distances
        potential[atom_slices[first]] += real_kernel @ charges[atom_slices[second]]
        potential[atom_slices[second]] += charges[atom_slices[first]] @ real_kernel
    return COULOMB_EV_ANGSTROM * potential
