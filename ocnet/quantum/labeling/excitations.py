"""Excited states from GFN2 orbitals, by a simplified Tamm–Dancoff model.

After Grimme (doi:10.1063/1.4811331), two-electron integrals are sums over atomic transition charges q:

    A(ia,jb) = δᵢⱼ δₐᵦ (εₐ − εᵢ) − (ij|ab) + (ia|jb),      (pq|rs) = Σ_AB q_A(pq) γ_AB q_B(rs)

For triplets, an on-site attraction replaces the last term. GFN2 has no exact exchange: its gaps are too small
and its lone pairs too high.
The orbitals are therefore first corrected by one exchange step, with the γ of (ij|ab).
"""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array
from ocnet.quantum.engines.basis import get_orbital_angular_momenta
from ocnet.quantum.labeling.populations import Populations, compute_degeneracy_weights
from ocnet.units import ANGSTROM_PER_BOHR, COULOMB_EV_ANGSTROM, EV_PER_HARTREE

_ACTIVE_ORBITAL_COUNT = 12  # on each side of the gap, from twice as many that the exchange step mixes
_CONFIGURATION_COUNT = 64
_ALKALI_METALS = (3, 11, 19)


@dataclass(frozen=True)
class ExcitationParameters:
    """The parameters that `scripts/fit_excitations.py` fits to S1 and T1 of OCELOT's training molecules."""

    gap_scale: float = 0.94
    gap_shift_ev: float = -0.47
    exchange: float = 1.03
    attraction: float = 0.77
    exchange_radius_angstrom: float = 3.54
    onsite_exchange_ev: float = 1.28
    repulsion: float = 1.23
    repulsion_radius_angstrom: float = 1.26
    triplet_onsite_ev: float = 4.48
    s_orbital_shift_ev: float = -3.82
    hydrogen_shift_ev: float = 2.1
    nitrogen_shift_ev: float = 0.06
    oxygen_shift_ev: float = 0.47
    sulfur_shift_ev: float = -0.2  # selenium too


_FITTED_PARAMETERS = ExcitationParameters()


@dataclass(frozen=True, eq=False)
class Excitations:
    """Vertical excitations from the ground state."""

    singlets_ev: Array  # ascending
    oscillator_strengths: Array  # of the singlets
    triplet_ev: float
    hole_density: Array  # of S1, in the basis of `Populations`
    electron_density: Array


def compute_excitations(populations: Populations, parameters: ExcitationParameters = _FITTED_PARAMETERS) -> Excitations:
    """Return the lowest singlets and the lowest triplet of the closed-shell `populations`, using `parameters`."""
    positions = populations.point.geometry.positions_angstrom
    squared = np.sum((positions[:, None] - positions) ** 2, axis=-1)
    exchange_ev = parameters.exchange * COULOMB_EV_ANGSTROM / np.sqrt(squared + parameters.exchange_radius_angstrom**2)
    repulsion_ev = (
        parameters.repulsion * COULOMB_EV_ANGSTROM / np.sqrt(squared + parameters.repulsion_radius_angstrom**2)
    )
    (hole_ev, holes), (particle_ev, particles) = _compute_active_orbitals(populations, exchange_ev, parameters)

    def compute_transition_charges(left: Array, right: Array) -> Array:
        return populations.sum_by_atom(left[:, :, None] * right[:, None]).reshape(len(positions), -1)

    shape = (len(hole_ev), len(particle_ev))
    attraction = (
        parameters.attraction
        * compute_transition_charges(holes, holes).T
        @ exchange_ev
        @ compute_transition_charges(particles, particles)
    )
    attraction = attraction.reshape(np.repeat(shape, 2)).swapaxes(1, 2).reshape(np.prod(shape), -1)
    matrix = np.diag((particle_ev - hole_ev[:, None]).ravel() + parameters.gap_shift_ev) - attraction
    selected = np.argsort(matrix.diagonal())[:_CONFIGURATION_COUNT]
    matrix, transitions = matrix[np.ix_(selected, selected)], compute_transition_charges(holes, particles)[:, selected]

    singlets_ev, states = np.linalg.eigh(matrix + transitions.T @ repulsion_ev @ transitions)
    triplet_ev = np.linalg.eigvalsh(matrix - parameters.triplet_onsite_ev * transitions.T @ transitions)[0]
    dipoles_bohr = np.sqrt(2) * positions.T @ transitions @ states / ANGSTROM_PER_BOHR
    strengths = 2 / 3 * np.maximum(singlets_ev, 0) / EV_PER_HARTREE * np.sum(dipoles_bohr**2, axis=0)

    amplitudes = np.zeros((np.prod(shape), len(selected)))
    amplitudes[selected] = states * np.sqrt(compute_degeneracy_weights(singlets_ev - singlets_ev[0]))
    by_hole = amplitudes.reshape(shape[0], -1)
    by_particle = amplitudes.reshape(*shape, -1).swapaxes(0, 1).reshape(shape[1], -1)
    return Excitations(
        singlets_ev,
        strengths,
        float(triplet_ev),
        holes @ (by_hole @ by_hole.T) @ holes.T,
        particles @ (by_particle @ by_particle.T) @ particles.T,
    )


def _compute_active_orbitals(
    populations: Populations, exchange_ev: Array, parameters: ExcitationParameters
) -> list[tuple[Array, Array]]:
    """Return the occupied and the virtual (energies, coefficients), corrected by ΔF_μν = −γ_AB (P_μν − δ_μν/2).

    The correction also includes the on-site shifts.
    """
    atom_indices, point = populations.atom_indices, populations.point
    numbers = point.geometry.atomic_numbers
    shifts_ev = np.select(
        [numbers == 1, numbers == 7, numbers == 8, np.isin(numbers, (16, 34))],
        [
            parameters.hydrogen_shift_ev,
            parameters.nitrogen_shift_ev,
            parameters.oxygen_shift_ev,
            parameters.sulfur_shift_ev,
        ],
    )
    gamma_ev = (exchange_ev + parameters.onsite_exchange_ev * np.eye(len(numbers)))[np.ix_(atom_indices, atom_indices)]
    # The shift was fitted to occupied s shells. On an alkali cation it would pull the empty shell into the gap.
    is_shifted_s = (get_orbital_angular_momenta(numbers) == 0) & ~np.isin(numbers, _ALKALI_METALS)[atom_indices]
    correction_ev = np.diag(shifts_ev[atom_indices] + parameters.s_orbital_shift_ev * is_shifted_s)
    correction_ev -= gamma_ev * (populations.spin_density - np.eye(len(atom_indices)) / 2)

    occupied_count, count = point.orbitals.occupied_count, _ACTIVE_ORBITAL_COUNT
    subspaces = []
    for mixed, active in (
        (slice(max(occupied_count - 2 * count, 0), occupied_count), slice(-count, None)),
        (slice(occupied_count, occupied_count + 2 * count), slice(count)),
    ):
        orbitals = populations.orbitals[:, mixed]
        fock_ev = (
            np.diag(parameters.gap_scale * point.orbitals.energies_ev[mixed]) + orbitals.T @ correction_ev @ orbitals
        )
        energies_ev, mixing = np.linalg.eigh(fock_ev)
        subspaces.append((energies_ev[active], orbitals @ mixing[:, active]))
    return subspaces
