"""Site energies and signed couplings of individual orbitals, without the sum over near-degenerate sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.quantum.couplings.projection import FrontierOrbitals

# The offset of each orbital from the LUMO.
_ORBITAL_OFFSETS = {"homo": -1, "lumo": 0, "homo_minus_1": -2, "lumo_plus_1": 1}
_FRONTIER_PAIRS = (("homo", "homo"), ("lumo", "lumo"))
_NEXT_PAIRS = tuple(
    pair
    for frontier, following in (("homo", "homo_minus_1"), ("lumo", "lumo_plus_1"))
    for pair in ((following, following), (frontier, following), (following, frontier))
)
_PROBE_OFFSET_ANGSTROM = np.array([0.4, 0.5, 0.8])  # in the molecule's frame, off every nodal plane


@dataclass(frozen=True, eq=False)
class Site:
    """One molecule or capped fragment of a dimer."""

    geometry: Geometry
    frontier: FrontierOrbitals
    evaluate_basis: Callable[[Array], Array]  # from (points, 3) in Å to amplitudes (points, atomic orbitals)


def list_orbital_columns(next_orbitals: bool) -> list[str]:
    """Return the columns of `compute_orbital_columns`, with those of HOMO−1 and LUMO+1 if `next_orbitals`."""
    pairs = _FRONTIER_PAIRS + _NEXT_PAIRS * next_orbitals
    energies = [f"{site}_{left}_ev" for left, right in pairs if left == right for site in ("first", "second")]
    return [get_signed_column(*pair) for pair in pairs] + energies


def get_signed_column(first_orbital: str, second_orbital: str) -> str:
    """Return the name of the signed coupling of `first_orbital` on the first site with `second_orbital`."""
    return f"{first_orbital}{'' if first_orbital == second_orbital else f'_to_{second_orbital}'}_signed_mev"


def compute_orbital_columns(first: Site, second: Site, hamiltonian_ev: Array, overlap: Array) -> dict[str, float]:
    """Return the signed couplings and the site energies of the orbitals that both frontiers include.

    Each pair of orbitals is orthogonalized by Löwdin's method.

    Args:
        first: The first site.
        second: The second site.
        hamiltonian_ev: The dimer Hamiltonian over the frontier orbitals of `first`, then of `second`.
        overlap: ⟨first|second⟩.
    """
    signs, columns = _compute_relative_phases(first, second), {}
    for left, right in _FRONTIER_PAIRS + _NEXT_PAIRS:
        i = first.frontier.occupied_count + _ORBITAL_OFFSETS[left]
        j = second.frontier.occupied_count + _ORBITAL_OFFSETS[right]
        if not (0 <= i < len(overlap) and 0 <= j < overlap.shape[1]):
            continue
        indices, s = [i, len(overlap) + j], overlap[i, j]
        (first_ev, bare_ev), (_, second_ev) = hamiltonian_ev[np.ix_(indices, indices)].tolist()
        mean_ev = (first_ev + second_ev) / 2
        columns[get_signed_column(left, right)] = 1000 * signs[i, j] * (bare_ev - s * mean_ev) / (1 - s**2)
        if left == right:
            center_ev, offset_ev = (mean_ev - s * bare_ev) / (1 - s**2), (first_ev - mean_ev) / np.sqrt(1 - s**2)
            columns |= {f"first_{left}_ev": center_ev + offset_ev, f"second_{left}_ev": center_ev - offset_ev}
    return {name: float(value) for name, value in columns.items()}


def _compute_relative_phases(first: Site, second: Site) -> Array:
    """Return the factor ±1 that applies the phase convention to each (orbital of `first`, orbital of `second`).

    Two molecules with the same sequence of elements get phases that agree when one is rotated onto the other.
    Otherwise each orbital's phase is fixed in the frame of its own molecule.
    """
    amplitudes = [
        site.evaluate_basis(_build_probe_points(site.geometry)) @ site.frontier.coefficients for site in (first, second)
    ]
    left, right = (np.copysign(1, _get_atom_weights(len(values))[:, 2] @ values) for values in amplitudes)
    if np.array_equal(first.geometry.atomic_numbers, second.geometry.atomic_numbers):
        for j in range(len(right)):
            if 0 <= (i := j - second.frontier.occupied_count + first.frontier.occupied_count) < len(left):
                right[j] = left[i] * np.copysign(1, amplitudes[0][:, i] @ amplitudes[1][:, j])
    return np.outer(left, right)


def _build_probe_points(geometry: Geometry) -> Array:
    """Return one point beside each atom, in a right-handed frame that the order of the atoms defines."""
    positions = geometry.positions_angstrom
    x, in_plane = _get_atom_weights(len(geometry))[:, :2].T @ (positions - positions.mean(axis=0))
    axes, triangle = np.linalg.qr(np.column_stack([x, in_plane]))
    x, y = (axes * np.copysign(1, triangle.diagonal())).T
    return positions + _PROBE_OFFSET_ANGSTROM @ [x, y, np.cross(x, y)]


def _get_atom_weights(atom_count: int) -> Array:
    """Return three fixed, irregular sequences, which no molecular symmetry cancels."""
    return np.sin(np.outer(np.arange(1, atom_count + 1) ** 2, [1.0, 2.3, 3.7]))
