"""The Kohn–Sham potential of a pure GGA from integrals and orbital values that stay in memory between SCF cycles.

PySCF evaluates the orbitals on the grid again in each cycle, and transforms all three-center integrals by the Coulomb
metric. Here distant atom pairs and negligible orbitals are dropped, the metric acts only on the density's projection,
and the grid is integrated in single precision.
"""

from dataclasses import dataclass

import numpy as np
from pyscf import df, dft, gto, lib
from scipy.linalg import cho_factor, cho_solve

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.dft import KohnSham, Mole

_MIN_PAIR_OVERLAP = 1e-7
_MIN_ORBITAL_VALUE = 1e-6
_GRID_BLOCK_SIZE = 1024


@dataclass(frozen=True, eq=False)
class _GridBlock:
    orbital_indices: IntArray
    values: Array  # (value and three derivatives, orbitals, points)
    weights: Array  # (points,)


def is_pure_gga(xc: str) -> bool:
    """Return whether the PySCF functional `xc` is a GGA without exact exchange or nonlocal correlation."""
    return dft.libxc.is_gga(xc) and not dft.libxc.is_hybrid_xc(xc) and not dft.libxc.is_nlc(xc)


class GgaPotential:
    """Replaces `get_veff` of the restricted, density-fitted `scf`, once `build` has been called.

    Attributes:
        auxiliary: The auxiliary basis.
        size_bytes: An upper bound on the memory that `build` allocates.
    """

    def __init__(self, scf: KohnSham) -> None:
        self._mole, self._xc, self._grids = scf.mol, scf.xc, scf.grids.build()
        self.auxiliary = df.make_auxmol(scf.mol, scf.with_df.auxbasis)
        self._atom_slices = scf.mol.aoslice_by_atom()
        starts, sizes = self._atom_slices[:, 2], np.diff(self._atom_slices[:, 2:]).ravel()
        overlaps = np.maximum.reduceat(np.maximum.reduceat(np.abs(scf.get_ovlp()), starts), starts, axis=1)
        self._atom_pairs = np.argwhere(np.tril(overlaps > _MIN_PAIR_OVERLAP))
        self._pair_count = int(sizes[self._atom_pairs].prod(axis=1).sum())
        self.size_bytes = 8 * self._pair_count * self.auxiliary.nao + 16 * self._grids.size * scf.mol.nao

    def build(self) -> None:
        """Compute the three-center integrals and the orbital values."""
        self._metric = cho_factor(self.auxiliary.intor("int2c2e"))
        self._build_coulomb_integrals()
        self._blocks = []
        for start in range(0, self._grids.size, _GRID_BLOCK_SIZE):
            points = np.s_[start : start + _GRID_BLOCK_SIZE]
            values = self._mole.eval_gto("GTOval_sph_deriv1", self._grids.coords[points]).swapaxes(1, 2)
            indices = np.flatnonzero(np.abs(values[0]).max(axis=1) > _MIN_ORBITAL_VALUE)
            values = np.ascontiguousarray(values[:, indices], np.float32)
            values[np.abs(values) < 1e-12] = 0  # Avoids slow subnormal products.
            self._blocks.append(_GridBlock(indices, values, self._grids.weights[points]))

    def fit_density(self, density: Array) -> Array:
        """Return the coefficients of the matrix `density` in the auxiliary basis."""
        projections = (density[self._rows, self._columns] * self._multiplicities) @ self._integrals
        return cho_solve(self._metric, projections, check_finite=False)

    def get_veff(self, mol: Mole, dm: Array, *previous: Array) -> Array:
        """Return the Coulomb and exchange-correlation potential of the density matrix `dm`, tagged as PySCF tags it."""
        density = np.asarray(dm)
        coulomb = np.zeros(density.shape)
        coulomb[self._rows, self._columns] = coulomb[self._columns, self._rows] = self._integrals @ self.fit_density(
            density
        )
        xc_energy, xc_potential = self._integrate_xc(density.astype(np.float32))
        return lib.tag_array(
            coulomb + xc_potential, ecoul=np.vdot(coulomb, density) / 2, exc=xc_energy, vj=coulomb, vk=None
        )

    def _build_coulomb_integrals(self) -> None:
        """Store (μν|P) for the orbitals of each significant atom pair, with one row for each μν."""
        joined, shell_count = self._mole + self.auxiliary, self._mole.nbas
        self._integrals = np.empty((self._pair_count, self.auxiliary.nao))
        self._rows, self._columns = np.empty((2, self._pair_count), int)
        self._multiplicities = np.empty(self._pair_count)
        # PySCF's public `intor` would build this optimizer again for each atom pair.
        tables = joined._atm, joined._bas, joined._env
        optimizer, offsets, start = gto.moleintor.make_cintopt(*tables, "int3c2e_sph"), joined.ao_loc, 0
        for first, second in self._atom_slices[self._atom_pairs].tolist():
            shells = (*first[:2], *second[:2], shell_count, joined.nbas)
            block = gto.moleintor.getints3c("int3c2e_sph", *tables, shells, ao_loc=offsets, cintopt=optimizer)
            pairs = np.s_[start : (start := start + block.shape[0] * block.shape[1])]
            self._integrals[pairs] = block.T.reshape(block.shape[2], -1).T
            self._columns[pairs], self._rows[pairs] = np.mgrid[slice(*second[2:]), slice(*first[2:])].reshape(2, -1)
            self._multiplicities[pairs] = 1 if first == second else 2

    def _integrate_xc(self, density: Array) -> tuple[float, Array]:
        energy, half_potential, integrator = 0.0, np.zeros(density.shape), dft.numint.NumInt()
        for block in self._blocks:
            selected = np.ix_(block.orbital_indices, block.orbital_indices)
            rho = np.einsum("mp,xmp->xp", density[selected] @ block.values[0], block.values) * [[1.0], [2], [2], [2]]
            energy_density, potential = integrator.eval_xc_eff(self._xc, rho, xctype="GGA")[:2]
            energy += block.weights @ (rho[0] * energy_density)
            weighted = (potential * block.weights * [[0.5], [1], [1], [1]]).astype(np.float32)
            half_potential[selected] += np.einsum("xp,xmp->mp", weighted, block.values) @ block.values[0].T
        return energy, half_potential + half_potential.T
