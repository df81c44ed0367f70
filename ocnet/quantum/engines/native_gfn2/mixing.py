"""Anderson acceleration of the SCF, preconditioned by the dielectric response of the shell charges."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.native_gfn2.parameters import sum_blocks

# 1/Δ ≈ Σ w·exp(−tΔ) within about 10%, for orbital energy differences Δ from 0.01 to 1.5 Hartree.
_LAPLACE_TIMES = np.array([0.6, 3.6, 21.6, 130.0])
_LAPLACE_WEIGHTS = np.log(6) * _LAPLACE_TIMES
_MULTIPOLE_MIXING = 0.9
_RESPONSE_SCALE = 1.5  # Minimizes the iteration count: the Löwdin response underestimates the Mulliken one.
_HISTORY_SIZE = 12
_REGULARIZATION = 1e-4


def estimate_charge_response(
    energies: Array, coefficients: Array, overlap: Array, spin_counts: tuple[int, int], shell_offsets: IntArray
) -> Array:
    """Return the uncoupled response χ of the shell charges to the shell potentials, in the Löwdin approximation.

    χ_ab = Σ_spin Σ_ia 2 q_a(ia) q_b(ia) / (ε_a − ε_i). A Laplace transform separates occupied from virtual orbitals.

    Args:
        energies: The orbital energies, ascending.
        coefficients: The orbitals.
        overlap: The overlap matrix S; (1 + S)/2 approximates S^½.
        spin_counts: The number of valence electrons of each spin.
        shell_offsets: The first orbital of each shell.
    """
    orbitals = coefficients + overlap @ coefficients
    orbitals = (orbitals / np.linalg.norm(orbitals, axis=0)).astype(np.float32)
    counts = set(spin_counts)
    response = np.zeros(overlap.shape, np.float32)
    for count in counts - {0, len(energies)}:
        depths = np.abs(energies - (energies[count - 1] + energies[count]) / 2)
        for time, weight in zip(_LAPLACE_TIMES, _LAPLACE_WEIGHTS.tolist(), strict=True):
            # The cap avoids slow subnormal numbers.
            scaled = orbitals * np.exp(-np.minimum(time * depths / 2, 8)).astype(np.float32)
            occupied, virtual = scaled[:, :count], scaled[:, count:]
            response += 4 / len(counts) * weight * (occupied @ occupied.T) * (virtual @ virtual.T)
    response = sum_blocks(response, shell_offsets).astype(float)
    return _RESPONSE_SCALE * (response - np.diag(response.sum(axis=1)))  # A uniform potential moves no charge.


class AndersonMixer:
    """Proposes the next input moments. Its history approximates the Jacobian, and stays useful at nearby geometries.

    Args:
        response: The result of `estimate_charge_response`.
        coulomb_matrix: The interaction of each pair of shells.
    """

    def __init__(self, response: Array, coulomb_matrix: Array) -> None:
        self._shell_count = len(response)
        self._dielectric = lu_factor(np.eye(len(response)) + response @ coulomb_matrix, check_finite=False)
        self._update_changes: list[Array] = []
        self._proposal_changes: list[Array] = []
        self._previous: tuple[Array, Array] | None = None

    def start_geometry(self) -> None:
        """Keep the history, but take no difference across the change of geometry."""
        self._previous = None

    def propose_moments(self, inputs: Array, outputs: Array) -> Array:
        """Return the next input, given that the moments `inputs` produced `outputs`."""
        charges, multipoles = np.split(outputs - inputs, [self._shell_count])
        update = np.append(lu_solve(self._dielectric, charges, check_finite=False), _MULTIPOLE_MIXING * multipoles)
        proposal = inputs + update
        if self._previous and (norm := np.linalg.norm(update - self._previous[0])):
            self._update_changes.append((update - self._previous[0]) / norm)
            self._proposal_changes.append((proposal - self._previous[1]) / norm)
            del self._update_changes[:-_HISTORY_SIZE], self._proposal_changes[:-_HISTORY_SIZE]
        self._previous = update, proposal
        if not self._update_changes:
            return proposal
        changes = np.array(self._update_changes)
        weights = np.linalg.solve(changes @ changes.T + _REGULARIZATION * np.eye(len(changes)), changes @ update)
        return proposal - weights @ np.array(self._proposal_changes)
