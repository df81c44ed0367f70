"""The input and the output of both solvers."""

from dataclasses import dataclass

import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.transport.marcus import compute_marcus_rate
from ocnet.transport.network import HoppingNetwork
from ocnet.units import BOLTZMANN_EV_PER_K

_CM_PER_ANGSTROM = 1e-8


@dataclass(frozen=True, eq=False)
class HopTable:
    """Both directions of each pair at one temperature and field, sorted by the source site."""

    source: IntArray  # (hops,)
    target: IntArray  # (hops,)
    displacements_cm: Array  # (hops, 3)
    rates_per_s: Array  # (hops,)
    equilibrium_occupancy: Array  # (sites,) Boltzmann probabilities at zero field
    cluster_labels: IntArray  # (sites,)
    thermal_energy_ev: float
    axis: int  # of the field; at zero field, of the linear response
    field_v_cm: float

    @property
    def site_count(self) -> int:
        return len(self.equilibrium_occupancy)

    @property
    def escape_rates_per_s(self) -> Array:
        """(sites,) total rate of the hops that leave each site."""
        return np.bincount(self.source, self.rates_per_s, self.site_count).astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class DriftResponse:
    """The response to a field along one axis."""

    mobility_cm2_vs: Array  # (3,) drift velocity over field: one column of the mobility tensor
    error_cm2_vs: float  # of the component along the field
    occupancy: Array  # (sites,) fraction of the time that the carrier spends on each


def build_hop_table(
    network: HoppingNetwork, energies_ev: Array, temperature_k: float, field_v_cm: float, axis: int
) -> HopTable:
    """Compute the Marcus rate of every hop.

    Args:
        network: The sites and their coupled pairs.
        energies_ev: (sites,) energies of the carrier.
        temperature_k: The temperature.
        field_v_cm: The field, which drives the carrier in the positive direction of `axis`.
        axis: 0, 1 or 2, for x, y or z.
    """
    order = np.argsort(np.r_[network.first, network.second], kind="stable")
    source, target = np.r_[network.first, network.second][order], np.r_[network.second, network.first][order]
    forward_cm = network.displacements_angstrom * _CM_PER_ANGSTROM
    displacements_cm = np.r_[forward_cm, -forward_cm][order]
    pair_indices = order % len(network.first)
    delta_energy_ev = energies_ev[target] - energies_ev[source] - field_v_cm * displacements_cm[:, axis]
    coupling_ev, reorg_ev = network.coupling_ev[pair_indices], network.reorg_ev[pair_indices]
    thermal_energy_ev = BOLTZMANN_EV_PER_K * temperature_k
    weights = np.exp((energies_ev.min() - energies_ev) / thermal_energy_ev)
    return HopTable(
        source,
        target,
        displacements_cm,
        compute_marcus_rate(coupling_ev, delta_energy_ev, reorg_ev, temperature_k),
        weights / weights.sum(),
        network.label_clusters(),
        thermal_energy_ev,
        axis,
        field_v_cm,
    )
