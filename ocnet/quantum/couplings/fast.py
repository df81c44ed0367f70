"""Couplings from GFN2-xTB orbitals, calibrated on PW91/6-31G(d) by `scripts/fit_couplings.py`.

`calibration.json` has a table for each of two errors of GFN2. It often misorders the frontier orbitals, so its
Hamiltonian is corrected and diagonalized again. Its basis functions decay too quickly to reach a neighbor, so the
frontier orbitals are expanded in diffuse Gaussians, whose overlap is the coupling.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.quantum.couplings.diffuse_orbitals import DiffuseOrbitals, compute_diffuse_overlap
from ocnet.quantum.couplings.orbital_pairs import Site
from ocnet.quantum.couplings.projection import FrontierOrbitals, PairCoupling, project_hamiltonian, validate_monomer
from ocnet.quantum.engines.basis import compute_overlap_matrix, get_orbital_angular_momenta, get_orbital_atom_indices
from ocnet.quantum.engines.gfn2 import Orbitals, SinglePoint, compute_single_point


@dataclass(frozen=True, eq=False)
class CouplingCalibration:
    """Tables indexed by element and angular momentum. Element index 0 applies to every unlisted element."""

    elements: IntArray  # (elements,) atomic numbers
    corrections_ev: Array  # (terms, elements, 3) see `compute_correction_terms`
    exponents: Array  # (gaussians, elements) in 1/Å²
    amplitudes: Array  # (HOMO or LUMO, gaussians, elements, 3) in √eV

    def get_element_indices(self, atomic_numbers: IntArray) -> IntArray:
        """Return the table index of each of `atomic_numbers`."""
        return (atomic_numbers[:, None] == self.elements).argmax(axis=1)

    def get_table_indices(self, atomic_numbers: IntArray) -> tuple[IntArray, IntArray]:
        """Return the indices in the last two table axes of each atomic orbital of `atomic_numbers`."""
        return self.get_element_indices(atomic_numbers)[
            get_orbital_atom_indices(atomic_numbers)
        ], get_orbital_angular_momenta(atomic_numbers)


@dataclass(frozen=True, eq=False)
class FastMonomer:
    """The corrected GFN2 frontier orbitals of one molecule."""

    geometry: Geometry
    frontier: FrontierOrbitals
    diffuse_orbitals: DiffuseOrbitals
    levels_ev: Array  # (2,) of the HOMO and the LUMO
    populations: Array  # (2, atoms) of the hole and the electron; each sums to 1

    def to_site(self) -> Site:
        """Return the site. Overlaps with hydrogen 1s functions stand in for the amplitudes of the basis."""
        return Site(
            self.geometry,
            self.frontier,
            lambda points: compute_overlap_matrix(Geometry(np.ones(len(points), int), points), self.geometry),
        )

    def translate(self, offset_angstrom: Array) -> Self:
        """Return a copy translated by `offset_angstrom`."""
        geometry = self.geometry.with_positions(self.geometry.positions_angstrom + offset_angstrom)
        return replace(self, geometry=geometry, diffuse_orbitals=self.diffuse_orbitals.translate(offset_angstrom))


@cache
def load_calibration() -> CouplingCalibration:
    """Return the shipped calibration."""
    tables = json.loads(files(__package__).joinpath("calibration.json").read_bytes())
    return CouplingCalibration(**{name: np.array(table) for name, table in tables.items()})


def solve_orbitals(geometry: Geometry) -> tuple[Orbitals, Array]:
    """Return all corrected orbitals of `geometry`, and its overlap matrix.

    Raises:
        ItemError: `geometry` is charged or open-shell, or GFN2 fails.
    """
    validate_monomer(geometry)
    # xtb screens its multipole integrals about the origin, and loses precision far from it.
    centered = geometry.with_positions(geometry.positions_angstrom - geometry.positions_angstrom.mean(axis=0))
    point, overlap = compute_single_point(centered), compute_overlap_matrix(centered, centered)
    return Orbitals(
        *compute_corrected_orbitals(point, overlap, load_calibration()), point.orbitals.occupied_count
    ), overlap


def solve_monomer(geometry: Geometry, depth: int = 1) -> FastMonomer:
    """Return the frontier orbitals of `geometry`, at least `depth` on each side of the gap. See `solve_orbitals`."""
    calibration, numbers = load_calibration(), geometry.atomic_numbers
    orbitals, overlap = solve_orbitals(geometry)
    frontier = FrontierOrbitals.from_orbitals(
        orbitals.energies_ev, orbitals.coefficients, orbitals.occupied_count, depth
    )
    rows, momenta = calibration.get_table_indices(numbers)
    amplitudes = np.moveaxis(calibration.amplitudes[frontier.bands][..., rows, momenta], 0, -1)
    diffuse_orbitals = DiffuseOrbitals.from_coefficients(
        geometry, calibration.exponents[:, calibration.get_element_indices(numbers)], amplitudes * frontier.coefficients
    )
    weights = frontier.weights / frontier.weights.sum(axis=1, keepdims=True)
    mulliken = weights @ (frontier.coefficients * (overlap @ frontier.coefficients)).T
    populations = np.array([np.bincount(get_orbital_atom_indices(numbers), band) for band in mulliken], float)
    return FastMonomer(
        geometry, frontier, diffuse_orbitals, frontier.energies_ev[frontier.weights.argmax(axis=1)], populations
    )


def couple_partners(first: FastMonomer, partners: Sequence[FastMonomer]) -> list[PairCoupling]:
    """Return the coupling of `first` with each of `partners`, from one overlap matrix to amortize its setup."""
    all_partners = Geometry(
        np.concatenate([partner.geometry.atomic_numbers for partner in partners]),
        np.vstack([partner.geometry.positions_angstrom for partner in partners]),
    )
    ends = np.cumsum([len(partner.frontier.coefficients) for partner in partners])
    overlaps = np.hsplit(
        first.frontier.coefficients.T @ compute_overlap_matrix(first.geometry, all_partners), ends[:-1]
    )
    return [
        project_hamiltonian(first.frontier, partner.frontier, _build_hamiltonian(first, partner, overlap), overlap)
        for partner, block in zip(partners, overlaps, strict=True)
        for overlap in [block @ partner.frontier.coefficients]
    ]


def compute_fast_coupling(first: Geometry, second: Geometry) -> PairCoupling:
    """Return the coupling of `first` with `second`. Raises `ItemError` unless both are neutral and closed-shell."""
    return couple_partners(solve_monomer(first), [solve_monomer(second)])[0]


def compute_matrix_elements(first: FastMonomer, second: FastMonomer) -> tuple[Array, Array]:
    """Return the Hamiltonian in eV over the frontier orbitals of `first`, then `second`, and ⟨first|second⟩."""
    overlap = first.frontier.coefficients.T @ compute_overlap_matrix(first.geometry, second.geometry)
    overlap = overlap @ second.frontier.coefficients
    return _build_hamiltonian(first, second, overlap), overlap


def project_on_parent(parent: Geometry, fragments: Sequence[FastMonomer]) -> tuple[Orbitals, Array]:
    """Return the orbitals of `parent`, and their overlap with the frontier orbitals of each of `fragments` in turn."""
    orbitals = solve_orbitals(parent)[0]
    blocks = [compute_overlap_matrix(parent, part.geometry) @ part.frontier.coefficients for part in fragments]
    return orbitals, orbitals.coefficients.T @ np.hstack(blocks)


def _build_hamiltonian(first: FastMonomer, second: FastMonomer, cross_overlap: Array) -> Array:
    left, right = first.frontier, second.frontier
    # The diffuse overlap gives J itself. Adding S·e converts it to the element in the nonorthogonal basis.
    bare_ev = cross_overlap * np.add.outer(left.energies_ev, right.energies_ev) / 2 - compute_diffuse_overlap(
        first.diffuse_orbitals, second.diffuse_orbitals
    )
    return np.block([[np.diag(left.energies_ev), bare_ev], [bare_ev.T, np.diag(right.energies_ev)]])


def compute_correction_terms(point: SinglePoint, overlap: Array) -> Array:
    """Return the (terms, μ, ν) matrices of the Hamiltonian correction for `point` and its `overlap` matrix.

    The terms are the on-site, bonding and second-neighbor overlaps, the occupied projector, and the atomic charge.
    """
    bonding = overlap - np.eye(len(overlap))
    occupied = overlap @ point.orbitals.coefficients[:, : point.orbitals.occupied_count]
    charges = point.charges[get_orbital_atom_indices(point.geometry.atomic_numbers)]
    return np.array([overlap, bonding, bonding @ bonding, occupied @ occupied.T, charges[:, None] * overlap])


def compute_corrected_orbitals(
    point: SinglePoint, overlap: Array, calibration: CouplingCalibration
) -> tuple[Array, Array]:
    """Return the energies and coefficients of `point` after the symmetrized correction of `calibration`.

    `overlap` is the overlap matrix of the molecule.
    """
    rows, momenta = calibration.get_table_indices(point.geometry.atomic_numbers)
    correction_ev = np.einsum(
        "tm,tmn->mn", calibration.corrections_ev[:, rows, momenta], compute_correction_terms(point, overlap)
    )
    orbitals = point.orbitals
    change_ev = orbitals.coefficients.T @ correction_ev @ orbitals.coefficients
    energies_ev, mixing = np.linalg.eigh(np.diag(orbitals.energies_ev) + (change_ev + change_ev.T) / 2)
    return energies_ev, orbitals.coefficients @ mixing
