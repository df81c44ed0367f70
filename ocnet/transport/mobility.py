"""The mobility tensor of a network and its error, for fixed site energies or for a disordered bulk."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, logsumexp

from ocnet.arrays import Array, IntArray
from ocnet.errors import ItemError
from ocnet.transport.hops import DriftResponse, HopTable, build_hop_table
from ocnet.transport.network import HoppingNetwork
from ocnet.transport.settings import TransportSettings
from ocnet.transport.site_energies.disorder import DisorderModel
from ocnet.transport.solvers.master_equation import solve_master_equation

_MIN_SUPERCELL_SITE_COUNT = 20_000
_TAIL_THRESHOLD_SIGMAS = -2.5  # About 150 sites of the supercell lie below this.


@dataclass(frozen=True, eq=False)
class MobilityTensor:
    """A mobility tensor with the error of its mean."""

    tensor_cm2_vs: Array  # (3, 3); column k is the drift velocity in a field along k, over that field
    relative_error: float  # one standard deviation of ln μ

    @property
    def mean_cm2_vs(self) -> float:
        """The average over the three axes."""
        return float(np.trace(self.tensor_cm2_vs)) / 3

    @property
    def symmetric_cm2_vs(self) -> Array:
        """The symmetric part of the tensor."""
        return (self.tensor_cm2_vs + self.tensor_cm2_vs.T) / 2


def compute_periodic_mobility(
    network: HoppingNetwork, energies_ev: Array, temperature_k: float, field_v_cm: float, settings: TransportSettings
) -> MobilityTensor:
    """Compute the mobility of a cell whose site energies repeat periodically. The error is the solver's alone.

    Args:
        network: The sites and their coupled pairs.
        energies_ev: (sites,) energies of the carrier.
        temperature_k: The temperature.
        field_v_cm: The field, applied along each axis in turn.
        settings: Selects the solver.

    Raises:
        ItemError: The solver did not converge, or its error exceeds the mobility.
    """
    rng = np.random.default_rng(0)
    hop_tables = (build_hop_table(network, energies_ev, temperature_k, field_v_cm, axis) for axis in range(3))
    return _assemble_tensor([_solve_response(hops, settings, rng) for hops in hop_tables], np.ones(3))


def compute_disordered_mobility(
    network: HoppingNetwork,
    species_index: IntArray,
    disorder: DisorderModel,
    temperature_k: float,
    field_v_cm: float,
    settings: TransportSettings,
    min_site_count: int = _MIN_SUPERCELL_SITE_COUNT,
) -> MobilityTensor:
    """Compute the bulk mobility of an amorphous film, on a supercell with resampled site energies.

    Each axis gets its own sample, and the same three are used at every temperature and field. The error combines
    the solver's, the sampling error of the morphology, and the error of σ.

    Args:
        network: The sites and coupled pairs of the simulated box.
        species_index: (sites,) indices into `disorder.means_ev`.
        disorder: The distribution of the site energies.
        temperature_k: The temperature.
        field_v_cm: The field, applied along each axis in turn.
        settings: Selects the solver.
        min_site_count: Minimum size of the supercell.

    Raises:
        ItemError: The solver did not converge, or its error exceeds the mobility.
    """
    means_ev = disorder.means_ev[species_index]
    if not disorder.sigma_ev:
        mobility = compute_periodic_mobility(network, means_ev, temperature_k, field_v_cm, settings)
        return replace(mobility, relative_error=np.hypot(mobility.relative_error, _estimate_morphology_error(mobility)))
    master_settings = replace(settings, solver="master")
    ordered_mobility = compute_periodic_mobility(network, means_ev, temperature_k, field_v_cm, master_settings)
    supercell = network.tile(int(np.ceil((min_site_count / len(network)) ** (1 / 3))))
    means_ev = np.resize(means_ev, len(supercell))
    responses, corrections = [], []
    for axis in range(3):
        rng = np.random.default_rng(axis)
        offsets_ev = disorder.sample_offsets_ev(supercell.centers_angstrom, supercell.cell_angstrom, rng)
        hops = build_hop_table(supercell, means_ev + offsets_ev, temperature_k, field_v_cm, axis)
        response = _solve_response(hops, settings, rng)
        responses.append(response)
        corrections.append(
            _compute_tail_correction(
                means_ev, offsets_ev, disorder.sigma_ev, hops.thermal_energy_ev, response.occupancy
            )
        )
    mobility = _assemble_tensor(responses, np.array(corrections))
    # ln μ falls in proportion to σ², which propagates the error of σ to μ.
    log_reduction = np.log(ordered_mobility.mean_cm2_vs / mobility.mean_cm2_vs)
    sigma_term = 2 * log_reduction * disorder.sigma_error_ev / disorder.sigma_ev
    errors = mobility.relative_error, _estimate_morphology_error(mobility), sigma_term
    return replace(mobility, relative_error=float(np.linalg.norm(errors)))


def _solve_response(hops: HopTable, settings: TransportSettings, rng: np.random.Generator) -> DriftResponse:
    if settings.solver == "master":
        return solve_master_equation(hops)
    from ocnet.transport.solvers.kinetic_monte_carlo import run_kinetic_monte_carlo  # Deferred: it loads numba.

    return run_kinetic_monte_carlo(hops, settings.hops // 3, rng)


def _assemble_tensor(responses: list[DriftResponse], scales: Array) -> MobilityTensor:
    tensor = np.column_stack([response.mobility_cm2_vs for response in responses]) * scales
    error, trace = np.linalg.norm(scales * [response.error_cm2_vs for response in responses]), np.trace(tensor)
    if not error < trace:
        raise ItemError(
            "convergence",
            f"the solver's error ({error:.2g} cm²/V·s) is not below the trace of the mobility tensor ({trace:.2g}); "
            "with `solver='kmc'`, increase `hops` or use `solver='master'`; otherwise increase `temperatures_k`",
        )
    return MobilityTensor(tensor, float(error / trace))


def _compute_tail_correction(
    means_ev: Array, offsets_ev: Array, sigma_ev: float, thermal_energy_ev: float, occupancy: Array
) -> float:
    """Return the factor on μ that rescales the occupancy of the deepest sites to that of the full Gaussian tail.

    Those sites carry no current but dominate the residence time, and no supercell samples them adequately. At zero
    field this replaces the sampled partition function with the exact one.
    """
    in_tail = offsets_ev < _TAIL_THRESHOLD_SIGMAS * sigma_ev
    if not in_tail.any():
        return 1.0
    reduced_sigma = sigma_ev / thermal_energy_ev
    log_expected = (
        logsumexp(-means_ev / thermal_energy_ev)
        + reduced_sigma**2 / 2
        + log_ndtr(_TAIL_THRESHOLD_SIGMAS + reduced_sigma)
    )
    log_sampled = logsumexp(-(means_ev + offsets_ev)[in_tail] / thermal_energy_ev)
    return float(1 / (occupancy[~in_tail].sum() + occupancy[in_tail].sum() * np.exp(log_expected - log_sampled)))


def _estimate_morphology_error(mobility: MobilityTensor) -> float:
    """Estimate the relative sampling error from the anisotropy, which is zero in a bulk amorphous film.

    Each pair adds a multiple of nnᵀ to the tensor. The traceless part of that has 6 times the variance of the mean.
    """
    return float(np.linalg.norm(mobility.symmetric_cm2_vs / mobility.mean_cm2_vs - np.eye(3)) / np.sqrt(6))
