"""The Marcus rate of a hop."""

import numpy as np

from ocnet.arrays import Array
from ocnet.units import BOLTZMANN_EV_PER_K, HBAR_EV_S


def compute_marcus_rate(coupling_ev: Array, delta_energy_ev: Array, reorg_ev: Array, temperature_k: float) -> Array:
    """Return the hopping rate in 1/s: k = J²/ħ · √(π/λkT) · exp(−(ΔE + λ)²/4λkT).

    J is `coupling_ev`, λ is `reorg_ev`, T is `temperature_k`, and ΔE is `delta_energy_ev`, the final minus the
    initial site energy.
    """
    width_ev2 = reorg_ev * BOLTZMANN_EV_PER_K * temperature_k
    prefactor = coupling_ev**2 / HBAR_EV_S * np.sqrt(np.pi / width_ev2)
    return prefactor * np.exp(-((delta_energy_ev + reorg_ev) ** 2) / (4 * width_ev2))
