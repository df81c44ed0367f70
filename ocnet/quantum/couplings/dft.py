"""Dimer projection with one Fock operator, built on the frozen densities of the two molecules.

Only the elements between frontier orbitals are required, and their integrands are confined to the interface. For a pure
GGA the Fock matrix is therefore not formed: its potential is integrated on a grid over the interface.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from pyscf import dft, gto, lo
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.quantum.couplings.frozen_monomer import FrozenMonomer, run_monomer_scf
from ocnet.quantum.couplings.gga_potential import is_pure_gga
from ocnet.quantum.couplings.hartree_potential import compute_electrostatic_potential
from ocnet.quantum.couplings.projection import PairCoupling, project_hamiltonian, validate_monomer
from ocnet.quantum.engines.dft import Mole
from ocnet.quantum.engines.gfn2 import Orbitals
from ocnet.units import EV_PER_HARTREE

_INTERFACE_RADIUS_BOHR = 9.5
_MIN_PARTITION_WEIGHT = 1e-4
_GRID_BLOCK_SIZE = 1024
_ATOMIC_GRID = (26, 86)  # radial and angular points


def couple_partners(first: FrozenMonomer, partners: Sequence[FrozenMonomer]) -> list[PairCoupling]:
    """Return the coupling of `first` with each of `partners`."""
    return [couple_pair(first, partner) for partner in partners]


def couple_pair(first: FrozenMonomer, second: FrozenMonomer) -> PairCoupling:
    """Return the coupling of `first` with `second`."""
    return project_hamiltonian(first.frontier, second.frontier, *compute_matrix_elements(first, second))


def compute_matrix_elements(first: FrozenMonomer, second: FrozenMonomer) -> tuple[Array, Array]:
    """Return the Fock matrix in eV over the frontier orbitals of `first`, then `second`, and ⟨first|second⟩."""
    fock = (build_interface_fock if is_pure_gga(first.settings.xc) else build_full_fock)(first, second)
    return fock * EV_PER_HARTREE, _compute_cross_integrals("int1e_ovlp", first, second)


def project_on_parent(parent: Geometry, fragments: Sequence[FrozenMonomer]) -> tuple[Orbitals, Array]:
    """Return the orbitals of `parent`, and their overlap with the frontier orbitals of each of `fragments` in turn."""
    validate_monomer(parent)
    scf = run_monomer_scf(parent, fragments[0].settings)
    blocks = [gto.intor_cross("int1e_ovlp", scf.mol, part.mole) @ part.frontier.coefficients for part in fragments]
    orbitals = Orbitals(scf.mo_energy * EV_PER_HARTREE, scf.mo_coeff, scf.mol.nelectron // 2)
    return orbitals, scf.mo_coeff.T @ np.hstack(blocks)


def build_full_fock(first: FrozenMonomer, second: FrozenMonomer) -> Array:
    """Return the frontier Fock matrix of `first` and `second` in Hartree, from PySCF's build for any functional."""
    scf = dft.RKS(first.mole + second.mole, xc=first.settings.xc).density_fit(first.auxiliary.basis)
    scf.grids.level = 2
    occupied = block_diag(first.occupied, second.occupied)
    if dft.libxc.is_hybrid_xc(scf.xc):
        # Exact exchange needs the intermolecular block of the density matrix, which a direct sum omits.
        occupied = lo.orth.vec_lowdin(occupied, scf.get_ovlp())
    fock = scf.get_hcore() + scf.get_veff(dm=scf.make_rdm1(occupied, np.full(occupied.shape[1], 2.0)))
    frontiers = block_diag(first.frontier.coefficients, second.frontier.coefficients)
    return frontiers.T @ fock @ frontiers


def build_interface_fock(first: FrozenMonomer, second: FrozenMonomer) -> Array:
    """Return the frontier Fock matrix of `first` and `second` in Hartree, from the interface grid.

    A diagonal block is the orbital energies plus the partner's potential. The off-diagonal block has the full operator.
    """
    orbital_count = len(first.frontier.energies_ev)
    fock = np.diag(np.concatenate([first.frontier.energies_ev, second.frontier.energies_ev])) / EV_PER_HARTREE
    cross_block = _compute_cross_integrals("int1e_kin", first, second)
    dimer = first.mole + second.mole
    if dimer.has_ecp():
        core = dimer.intor("ECPscalar", shls_slice=(0, first.mole.nbas, first.mole.nbas, dimer.nbas))
        cross_block += first.frontier.coefficients.T @ core @ second.frontier.coefficients
    points, weights = _build_interface_grid(dimer, first.mole.natm)
    if len(points):
        (left, left_density), (right, right_density) = (
            _evaluate_on_grid(monomer, points) for monomer in (first, second)
        )
        left_potential, right_potential, total_potential = (
            dft.numint.NumInt().eval_xc_eff(first.settings.xc, density)[1]
            for density in (left_density, right_density, left_density + right_density)
        )
        for monomer_potential, monomer in ((left_potential, first), (right_potential, second)):
            electrostatic = compute_electrostatic_potential(
                monomer.mole, monomer.auxiliary, monomer.fitted_density, points
            )
            monomer_potential[0] += electrostatic
            total_potential[0] += electrostatic
        fock[:orbital_count, :orbital_count] += _integrate_potential(
            left, weights * (total_potential - left_potential), left
        )
        fock[orbital_count:, orbital_count:] += _integrate_potential(
            right, weights * (total_potential - right_potential), right
        )
        cross_block += _integrate_potential(left, weights * total_potential, right)
    fock[:orbital_count, orbital_count:], fock[orbital_count:, :orbital_count] = cross_block, cross_block.T
    return fock


def _compute_cross_integrals(integral: str, first: FrozenMonomer, second: FrozenMonomer) -> Array:
    matrix = gto.intor_cross(integral, first.mole, second.mole)
    return first.frontier.coefficients.T @ matrix @ second.frontier.coefficients


def _integrate_potential(left: Array, potential: Array, right: Array) -> Array:
    """Return ∫ v·φφ' + w·∇(φφ'). The first axis of each argument holds the value, then three derivatives."""
    left_gradient, right_gradient = (np.einsum("xip,xp->ip", side[1:], potential[1:]) for side in (left, right))
    return (left[0] * potential[0] + left_gradient) @ right[0].T + left[0] @ right_gradient.T


def _evaluate_on_grid(monomer: FrozenMonomer, points: Array) -> tuple[Array, Array]:
    """Return the frontier orbitals (4, orbitals, points) and the density (4, points), each with its gradient."""
    orbital_count = len(monomer.frontier.energies_ev)
    coefficients = np.hstack([monomer.frontier.coefficients, monomer.occupied]).T
    frontier, density = np.empty((4, orbital_count, len(points))), np.empty((4, len(points)))
    for start in range(0, len(points), _GRID_BLOCK_SIZE):
        block = np.s_[start : start + _GRID_BLOCK_SIZE]
        values = coefficients @ monomer.mole.eval_gto("GTOval_sph_deriv1", points[block], cutoff=1e-8).swapaxes(1, 2)
        frontier[..., block] = values[:, :orbital_count]
        density[:, block] = np.einsum("ip,xip->xp", values[0, orbital_count:], values[:, orbital_count:])
    return frontier, density * [[2], [4], [4], [4]]


def _build_interface_grid(dimer: Mole, first_atom_count: int) -> tuple[Array, Array]:
    """Return atom-centered points and weights near both molecules. The partition weights are ∝ exp(−2r)/r³."""
    nuclei = dimer.atom_coords()
    points, weights = [], []
    for atom, symbol in enumerate(dimer.elements):
        offsets, volumes = _build_atomic_grid(symbol)
        distances = cdist(nuclei[atom] + offsets, nuclei)
        inside = (
            np.maximum(distances[:, :first_atom_count].min(axis=1), distances[:, first_atom_count:].min(axis=1))
            < _INTERFACE_RADIUS_BOHR
        )
        partition_terms = np.exp(-2 * distances[inside]) / distances[inside] ** 3
        partition_weights = partition_terms[:, atom] / partition_terms.sum(axis=1)
        points.append(nuclei[atom] + offsets[inside][partition_weights > _MIN_PARTITION_WEIGHT])
        weights.append((volumes[inside] * partition_weights)[partition_weights > _MIN_PARTITION_WEIGHT])
    return np.concatenate(points), np.concatenate(weights)


@cache
def _build_atomic_grid(symbol: str) -> tuple[Array, Array]:
    atom = gto.M(atom=[(symbol, (0, 0, 0))], basis={symbol: [[0, [1.0, 1.0]]]}, spin=None, verbose=0)
    return dft.gen_grid.gen_atomic_grids(
        atom, {symbol: _ATOMIC_GRID}, dft.radi.treutler, prune=dft.gen_grid.treutler_prune
    )[symbol]
