"""Atomic dipoles of a GFN2 solution, which xtb-python does not expose."""

import numpy as np
from pyscf import gto

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.quantum.engines.basis import get_gaussian_shells, get_orbital_atom_indices
from ocnet.quantum.engines.gfn2 import SinglePoint, count_unpaired_electrons
from ocnet.units import ANGSTROM_PER_BOHR

# The index and the sign of each GFN2 orbital within a PySCF shell, by angular momentum.
_PYSCF_INDICES = ([0], [0, 1, 2], [4, 2, 0, 3, 1])
_PYSCF_SIGNS = ([1], [1, 1, 1], [1, -1, 1, 1, 1])


def compute_atomic_dipoles(point: SinglePoint) -> Array:
    """Return the (atoms, 3) dipoles of the closed-shell `point` in e·Å.

    The dipole of the atom at R is −Σ P_μν ⟨μ|r − R|ν⟩, summed over its orbitals μ and over all ν.
    """
    geometry = point.geometry
    occupied = point.orbitals.coefficients[:, : point.orbitals.occupied_count]
    density = 2 * occupied @ occupied.T
    atom_indices = get_orbital_atom_indices(geometry.atomic_numbers)
    populations, *moments = (
        np.bincount(atom_indices, np.sum(density * matrix, axis=1)) for matrix in _compute_moment_integrals(geometry)
    )
    return populations[:, None] * geometry.positions_angstrom - np.transpose(moments) * ANGSTROM_PER_BOHR


def _compute_moment_integrals(geometry: Geometry) -> Array:
    """Return ⟨μ|ν⟩, then ⟨μ|x, y, z|ν⟩ in Bohr, with shape (4, orbitals, orbitals)."""
    numbers = geometry.atomic_numbers.tolist()
    basis = {
        number: [
            [momentum, *zip(exponents, weights / gto.gto_norm(momentum, exponents), strict=True)]
            for momentum, exponents, weights in get_gaussian_shells(number)
        ]
        for number in set(numbers)
    }
    mole = gto.M(
        atom=list(zip(numbers, geometry.positions_angstrom, strict=True)),
        basis=basis,
        charge=geometry.charge,
        spin=count_unpaired_electrons(geometry),
    )
    # An atom has at most one shell of each momentum l, and PySCF sorts them, so shell l starts at offset l².
    shells = [
        (start + momentum**2, momentum)
        for number, start in zip(numbers, mole.aoslice_by_atom()[:, 2], strict=True)
        for momentum, _, _ in get_gaussian_shells(number)
    ]
    indices = [start + index for start, momentum in shells for index in _PYSCF_INDICES[momentum]]
    signs = [sign for _, momentum in shells for sign in _PYSCF_SIGNS[momentum]]
    integrals = np.array([mole.intor("int1e_ovlp"), *mole.intor("int1e_r")])
    return integrals[:, indices][:, :, indices] * np.outer(signs, signs)
