"""The mobility from random walks of one carrier."""

import numba
import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.transport.hops import DriftResponse, HopTable

_WALK_COUNT = 256
_SEGMENT_COUNT = 4  # of each walk, after one more for equilibration


def run_kinetic_monte_carlo(hops: HopTable, hop_count: int, rng: np.random.Generator) -> DriftResponse:
    """Estimate the drift velocity over the field, or at zero field the Einstein relation μ = ⟨Δx Δx⟩/2t·kT.

    Args:
        hops: The rates.
        hop_count: Total number of hops, divided among independent walks.
        rng: The source of randomness.

    Returns:
        The response. Its error covers both the statistical noise and the bias of walks that are too short.
    """
    escape_rates = hops.escape_rates_per_s
    is_mobile = escape_rates > 0
    probabilities = hops.rates_per_s / escape_rates[hops.source]
    # The embedded Markov chain is stationary in the equilibrium flux, not in the occupancy.
    flux = hops.equilibrium_occupancy * escape_rates
    start_sites = rng.choice(len(flux), _WALK_COUNT, p=flux / flux.sum())
    hop_offsets = np.searchsorted(hops.source, np.arange(hops.site_count + 1))
    residence_times_s = np.divide(1, escape_rates, out=np.zeros_like(escape_rates), where=is_mobile)
    segment_length = max(hop_count // (_WALK_COUNT * (_SEGMENT_COUNT + 1)), 1)
    segments_cm, segments_s, visit_counts = _simulate_walks(
        hop_offsets,
        hops.target,
        probabilities,
        hops.displacements_cm,
        residence_times_s,
        start_sites,
        segment_length,
        rng,
    )

    walks_cm, walks_s = segments_cm.sum(axis=1), segments_s.sum(axis=1)
    if hops.field_v_cm:
        samples = walks_cm / hops.field_v_cm
        first_half_estimate = 2 * segments_cm[:, : _SEGMENT_COUNT // 2, hops.axis].sum() / hops.field_v_cm
        bias = first_half_estimate - samples[:, hops.axis].sum()
    else:
        samples = walks_cm * walks_cm[:, [hops.axis]] / (2 * hops.thermal_energy_ev)
        # Repeated hops within a cluster add a constant to ⟨Δx²⟩, which the sum over segments counts once for each.
        segment_estimate = (segments_cm[..., hops.axis] ** 2).sum() / (2 * hops.thermal_energy_ev)
        bias = (segment_estimate - samples[:, hops.axis].sum()) / (_SEGMENT_COUNT - 1)
    total_s = walks_s.sum()
    mobility = samples.sum(axis=0) / total_s
    noise = np.linalg.norm(samples[:, hops.axis] - mobility[hops.axis] * walks_s)
    # No walk visits an isolated site, but it holds its equilibrium fraction of the carriers.
    mobile_fraction = hops.equilibrium_occupancy[is_mobile].sum()
    sampled_occupancy = mobile_fraction * visit_counts * residence_times_s / total_s
    return DriftResponse(
        mobile_fraction * mobility,
        float(mobile_fraction * np.hypot(noise, bias) / total_s),
        np.where(is_mobile, sampled_occupancy, hops.equilibrium_occupancy),
    )


@numba.njit(cache=True)
def _simulate_walks(
    hop_offsets: IntArray,
    target: IntArray,
    probabilities: Array,
    displacements_cm: Array,
    residence_times_s: Array,
    start_sites: IntArray,
    segment_length: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Return the displacement and the duration of each walk's segments, and the number of visits to each site.

    The first segment is discarded. Each residence time is replaced by its mean, which leaves the averages unchanged
    and saves a random number and a logarithm.
    """
    segments_cm = np.zeros((len(start_sites), _SEGMENT_COUNT + 1, 3))
    segments_s = np.zeros((len(start_sites), _SEGMENT_COUNT + 1))
    visit_counts = np.zeros(len(residence_times_s))
    for walk, site in enumerate(start_sites):
        for segment in range(_SEGMENT_COUNT + 1):
            x = y = z = elapsed_s = 0.0
            for _ in range(segment_length):
                elapsed_s += residence_times_s[site]
                visit_counts[site] += segment > 0
                hop, last_hop = hop_offsets[site], hop_offsets[site + 1] - 1
                remainder = rng.random() - probabilities[hop]
                while remainder > 0 and hop < last_hop:
                    hop += 1
                    remainder -= probabilities[hop]
                x, y, z = x + displacements_cm[hop, 0], y + displacements_cm[hop, 1], z + displacements_cm[hop, 2]
                site = target[hop]
            segments_cm[walk, segment] = x, y, z
            segments_s[walk, segment] = elapsed_s
    return segments_cm[:, 1:], segments_s[:, 1:], visit_counts
