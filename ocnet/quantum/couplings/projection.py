"""The projection that all coupling levels share: the frontier orbital sets, and their reduction to one coupling."""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError

# An orbital's weight decreases from 1 to 0 as its distance from the HOMO or LUMO increases to this value.
DEGENERACY_WINDOW_EV = 0.12


@dataclass(frozen=True)
class Coupling:
    """Absolute values, summed in quadrature over the near-degenerate sets of nA and nB orbitals of two molecules."""

    effective_ev: float  # √(ΣJ² / √(nA·nB)): the coupling in a hopping rate
    total_ev: float  # √ΣJ²
    bare_ev: float  # as `effective_ev`, before the orbitals are orthogonalized
    overlap: float


@dataclass(frozen=True)
class PairCoupling:
    """The HOMO–HOMO and LUMO–LUMO couplings of one pair of molecules."""

    homo: Coupling
    lumo: Coupling

    def to_columns(self) -> dict[str, float]:
        """Return the values, keyed by their column names."""
        bands = {"homo": self.homo, "lumo": self.lumo}
        return (
            {f"{name}_mev": 1000 * band.effective_ev for name, band in bands.items()}
            | {f"{name}_total_mev": 1000 * band.total_ev for name, band in bands.items()}
            | {f"{name}_bare_mev": 1000 * band.bare_ev for name, band in bands.items()}
            | {f"{name}_overlap": band.overlap for name, band in bands.items()}
        )


COUPLING_COLUMNS = tuple(PairCoupling(*[Coupling(0, 0, 0, 0)] * 2).to_columns())


@dataclass(frozen=True, eq=False)
class FrontierOrbitals:
    """The orbitals that carry a hole or an electron."""

    energies_ev: Array  # (orbitals,)
    coefficients: Array  # (atomic orbitals, orbitals)
    weights: Array  # (2, orbitals) each orbital's weight in the HOMO set and in the LUMO set
    occupied_count: int  # of these orbitals

    @classmethod
    def from_orbitals(
        cls, energies_ev: Array, coefficients: Array, occupied_count: int, depth: int = 1
    ) -> FrontierOrbitals:
        """Select from all orbitals (`energies_ev`, `coefficients`), of which the first `occupied_count` are occupied.

        At least `depth` orbitals are kept on each side of the gap, with zero weight if they are outside the window.
        """
        is_occupied = np.arange(len(energies_ev)) < occupied_count
        depths_ev = np.stack(
            [energies_ev[is_occupied].max() - energies_ev, energies_ev - energies_ev[~is_occupied].min()]
        )
        in_window = (depths_ev < DEGENERACY_WINDOW_EV) & np.stack([is_occupied, ~is_occupied])
        weights = in_window * np.cos(np.pi / 2 * depths_ev / DEGENERACY_WINDOW_EV) ** 2
        selected = in_window.any(axis=0)
        selected[max(occupied_count - depth, 0) : occupied_count + depth] = True
        return cls(
            energies_ev[selected], coefficients[:, selected], weights[:, selected], int(selected[is_occupied].sum())
        )

    @property
    def bands(self) -> IntArray:
        """0 for each occupied orbital and 1 for each virtual one."""
        return (np.arange(len(self.energies_ev)) >= self.occupied_count).astype(int)

    def get_member_indices(self, band: int) -> IntArray:
        """Return the indices of the orbitals in the HOMO set (`band` 0) or the LUMO set (`band` 1)."""
        return np.flatnonzero(self.weights[band])


def project_hamiltonian(
    first: FrontierOrbitals, second: FrontierOrbitals, hamiltonian_ev: Array, overlap: Array
) -> PairCoupling:
    """Return the couplings between the orbitals `first` and `second`.

    For one orbital on each molecule, Löwdin orthogonalization gives J = (J₁₂ − S·(e₁ + e₂)/2) / (1 − S²).

    Args:
        first: The frontier orbitals of one molecule.
        second: The frontier orbitals of the other.
        hamiltonian_ev: The dimer Hamiltonian over the orbitals of `first`, then of `second`.
        overlap: ⟨first|second⟩.
    """
    first_orbital_count = len(first.energies_ev)
    bands = []
    for band in range(2):
        left, right = first.get_member_indices(band), second.get_member_indices(band)
        indices = np.concatenate([left, first_orbital_count + right])
        bare, cross_overlap = hamiltonian_ev[indices][:, indices], overlap[left][:, right]
        block = np.s_[: len(left), len(left) :]
        metric = np.eye(len(indices))
        metric[block] = cross_overlap
        values, vectors = np.linalg.eigh(metric, UPLO="U")
        inverse_root = vectors / np.sqrt(values) @ vectors.T
        weights = np.outer(first.weights[band, left], second.weights[band, right])
        elements = np.array([(inverse_root @ bare @ inverse_root)[block], bare[block], cross_overlap])
        totals = np.sqrt((weights * elements**2).sum(axis=(1, 2)))
        effective_ev, bare_ev, mean_overlap = (totals / weights.sum() ** 0.25).tolist()
        bands.append(Coupling(effective_ev, float(totals[0]), bare_ev, mean_overlap))
    return PairCoupling(*bands)


def validate_monomer(molecule: Geometry) -> None:
    """Raise `ItemError` unless `molecule` is neutral and closed-shell."""
    if molecule.charge or molecule.atomic_numbers.sum() % 2:
        raise ItemError("unsupported", "couplings require neutral, closed-shell molecules; is a hydrogen missing?")
