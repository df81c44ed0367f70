"""The Kohn–Sham solution of one molecule, reusable for all of its pairs."""

from collections import deque
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg
from pyscf import df, gto, lib
from pyscf.symm.sph import real_sph_vec

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.quantum.couplings.gga_potential import GgaPotential, is_pure_gga
from ocnet.quantum.couplings.orbital_pairs import Site
from ocnet.quantum.couplings.projection import FrontierOrbitals, validate_monomer
from ocnet.quantum.engines.dft import DftSettings, KohnSham, Mole, build_kohn_sham, converge_scf
from ocnet.units import ANGSTROM_PER_BOHR, EV_PER_HARTREE

# The orbital gradient decides convergence. The energy tolerance is above the noise of single precision.
_ENERGY_TOLERANCE_HARTREE, _ORBITAL_GRADIENT_TOLERANCE = 5e-5, 1e-3
_RIGID_TOLERANCE_BOHR = 1e-3


@dataclass(frozen=True, eq=False)
class FrozenMonomer:
    """The occupied orbitals, frontier orbitals and fitted density of one molecule."""

    settings: DftSettings
    mole: Mole
    occupied: Array  # (atomic orbitals, orbitals)
    frontier: FrontierOrbitals
    auxiliary: Mole
    fitted_density: Array  # (auxiliary functions,)

    @classmethod
    def from_scf(cls, scf: KohnSham, settings: DftSettings) -> FrozenMonomer:
        """Extract the solution from `scf`, converged with `settings`."""
        occupied_count = scf.mol.nelectron // 2
        frontier = FrontierOrbitals.from_orbitals(scf.mo_energy * EV_PER_HARTREE, scf.mo_coeff, occupied_count, depth=2)
        return cls(
            settings,
            scf.mol,
            scf.mo_coeff[:, :occupied_count].copy(),
            frontier,
            scf.with_df.auxmol,
            scf.fit_density(scf.make_rdm1()),
        )

    def to_site(self) -> Site:
        """Return the site."""
        numbers = np.array([gto.charge(symbol) for symbol in self.mole.elements])
        geometry = Geometry(numbers, self.mole.atom_coords() * ANGSTROM_PER_BOHR)
        return Site(geometry, self.frontier, lambda points: self.mole.eval_gto("GTOval", points / ANGSTROM_PER_BOHR))

    def translate(self, offset_angstrom: Array) -> FrozenMonomer:
        """Return a copy translated by `offset_angstrom`."""
        positions_bohr = self.mole.atom_coords() + offset_angstrom / ANGSTROM_PER_BOHR
        mole, auxiliary = (m.set_geom_(positions_bohr, unit="Bohr", inplace=False) for m in (self.mole, self.auxiliary))
        return replace(self, mole=mole, auxiliary=auxiliary)

    def align_to(self, geometry: Geometry) -> FrozenMonomer | None:
        """Return the solution transformed onto `geometry`, or None if that is not a rigid or mirrored copy."""
        positions_bohr = geometry.positions_angstrom / ANGSTROM_PER_BOHR
        before, after = (xyz - xyz.mean(axis=0) for xyz in (self.mole.atom_coords(), positions_bohr))
        rotation = scipy.linalg.orthogonal_procrustes(before, after)[0]
        if abs(before @ rotation - after).max() > _RIGID_TOLERANCE_BOHR:
            return None
        orbitals, auxiliaries = (_build_rotation_matrix(mole, rotation) for mole in (self.mole, self.auxiliary))
        return FrozenMonomer(
            self.settings,
            self.mole.set_geom_(positions_bohr, unit="Bohr", inplace=False),
            orbitals @ self.occupied,
            replace(self.frontier, coefficients=orbitals @ self.frontier.coefficients),
            self.auxiliary.set_geom_(positions_bohr, unit="Bohr", inplace=False),
            auxiliaries @ self.fitted_density,
        )


class MonomerSolver:
    """Solves molecules with `settings`, and reuses a recent solution for a rigid or mirrored copy.

    Scans and crystals repeat one rigid molecule, and its SCF is nearly all of the cost of a pair. The oldest solutions
    are evicted when their occupied orbitals exceed `max_cache_bytes`.
    """

    def __init__(self, settings: DftSettings, max_cache_bytes: int = 256 << 20) -> None:
        self._settings = settings
        self._max_cache_bytes = max_cache_bytes
        self._solutions: deque[FrozenMonomer] = deque(maxlen=256)

    def solve(self, geometry: Geometry) -> FrozenMonomer:
        """Return the solution for `geometry`. Raises `ItemError` if it is not closed-shell or the SCF fails."""
        validate_monomer(geometry)
        elements = [gto.elements.ELEMENTS[number] for number in geometry.atomic_numbers]
        for cached in reversed(self._solutions):
            if cached.mole.elements == elements and (copy := cached.align_to(geometry)):
                return copy
        solution = FrozenMonomer.from_scf(run_monomer_scf(geometry, self._settings), self._settings)
        self._solutions.append(solution)
        while sum(cached.occupied.nbytes for cached in self._solutions) > self._max_cache_bytes:
            self._solutions.popleft()
        return solution


def run_monomer_scf(geometry: Geometry, settings: DftSettings) -> KohnSham:
    """Return the converged SCF of `geometry` with `settings`, on a coarse grid, which suffices for orbitals.

    The result has a method `fit_density`, which expands a density matrix in the auxiliary basis.
    """
    scf = build_kohn_sham(geometry, settings)
    scf.grids.level = 0
    scf.conv_tol, scf.conv_tol_grad = _ENERGY_TOLERANCE_HARTREE, _ORBITAL_GRADIENT_TOLERANCE
    if is_pure_gga(scf.xc) and (potential := GgaPotential(scf)).size_bytes < 1e6 * scf.max_memory:
        potential.build()
        scf.get_veff, scf.fit_density, scf.with_df.auxmol = (
            potential.get_veff,
            potential.fit_density,
            potential.auxiliary,
        )
    else:  # PySCF writes the integrals to disk if they exceed `max_memory`.
        scf.fit_density = partial(_fit_density, scf.with_df.build())
    return converge_scf(scf)


def _fit_density(fitting: df.DF, density: Array) -> Array:
    """Return the density in the auxiliary basis, from the SCF's integrals L⁻¹(P|μν), where LLᵀ = (P|Q)."""
    packed = lib.pack_tril(2 * density - np.diag(density.diagonal()))
    half_solved = np.concatenate([block @ packed for block in fitting.loop()])
    return scipy.linalg.solve_triangular(scipy.linalg.cholesky(fitting.auxmol.intor("int2c2e")), half_solved)


def _build_rotation_matrix(mole: Mole, rotation: Array) -> Array:
    """Return the matrix that transforms coefficients of `mole` under the proper or improper `rotation`."""
    momenta = np.repeat(*np.transpose([(mole.bas_angular(shell), mole.bas_nctr(shell)) for shell in range(mole.nbas)]))
    directions = np.random.default_rng(0).normal(size=(40, 3))
    before, after = (real_sph_vec(xyz, momenta.max(), reorder_p=True) for xyz in (directions, directions @ rotation))
    blocks = [np.linalg.lstsq(new.T, old.T)[0] for old, new in zip(before, after, strict=True)]
    return scipy.linalg.block_diag(*(blocks[momentum] for momentum in momenta))
