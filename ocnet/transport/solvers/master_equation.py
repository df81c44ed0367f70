"""The mobility from the steady state of the Pauli master equation, for one carrier."""

import numpy as np
from scipy.sparse import csc_array, eye_array
from scipy.sparse.linalg import LinearOperator, bicgstab, spilu

from ocnet.arrays import Array, BoolArray
from ocnet.errors import ItemError
from ocnet.transport.hops import DriftResponse, HopTable

_RELATIVE_TOLERANCE = 1e-9
_RELATIVE_ROUNDOFF = 1e-14
_MAX_ITERATIONS = 300
_DROP_THRESHOLDS = (2e-2, 1e-3, 3e-5)
_DIAGONAL_SHIFT = 1e-10  # The generator is singular; its factors must not be.
_ILU_OPTIONS = {
    "fill_factor": 30,
    "drop_rule": "basic",
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True},
}


def solve_master_equation(hops: HopTable) -> DriftResponse:
    """Return the steady-state drift velocity over the field for `hops`, or at zero field the linear response.

    Raises:
        ItemError: The iteration did not converge.
    """
    occupancy = hops.equilibrium_occupancy
    flux = occupancy[hops.source] * hops.rates_per_s
    # The currents at the equilibrium occupancy; at zero field, their derivative with respect to the field.
    driven_currents = (
        flux if hops.field_v_cm else flux * hops.displacements_cm[:, hops.axis] / (2 * hops.thermal_energy_ev)
    )
    relative_change = _solve_occupancy_change(hops, flux, driven_currents)
    currents = driven_currents + flux * relative_change[hops.source]
    if hops.field_v_cm:
        occupancy = occupancy * (1 + relative_change)
        # No carrier passes between clusters, so each keeps its equilibrium total.
        labels = hops.cluster_labels
        scale = (np.bincount(labels, hops.equilibrium_occupancy) / np.bincount(labels, occupancy))[labels]
        occupancy, currents = occupancy * scale, currents * scale[hops.source] / hops.field_v_cm
    # The residual current would travel about one more hop.
    error = abs(_compute_net_inflow(hops, currents)).sum() * abs(hops.displacements_cm).max()
    return DriftResponse(currents @ hops.displacements_cm, float(error), occupancy)


def _compute_net_inflow(hops: HopTable, currents: Array) -> Array:
    inflow, outflow = (np.bincount(sites, currents, hops.site_count) for sites in (hops.target, hops.source))
    return np.subtract(inflow, outflow)


def _solve_occupancy_change(hops: HopTable, flux: Array, driven_currents: Array) -> Array:
    """Return the relative change of each site's occupancy that cancels the net inflow of `driven_currents`."""
    site_count = hops.site_count
    outflow = np.bincount(hops.source, flux, site_count)
    scale = np.divide(1, np.sqrt(outflow), out=np.zeros(site_count), where=outflow > 0)
    right_side = scale * _compute_net_inflow(hops, driven_currents)
    norm = np.linalg.norm(right_side)
    roundoff = _RELATIVE_ROUNDOFF * np.linalg.norm(scale * np.bincount(hops.source, abs(driven_currents), site_count))
    if norm <= roundoff:
        return np.zeros(site_count)

    def build_generator(mask: BoolArray | slice, diagonal_shift: float) -> csc_array:
        entries = (flux * scale[hops.source] * scale[hops.target])[mask], (hops.target[mask], hops.source[mask])
        return (1 + diagonal_shift) * eye_array(site_count, format="csc") - csc_array(entries, (site_count, site_count))

    # The rates span many decades. BiCGSTAB converges only if the dominant ones are factorized almost exactly.
    generator = build_generator(slice(None), 0)
    for threshold in _DROP_THRESHOLDS:
        is_dominant = flux > threshold * np.minimum(outflow[hops.source], outflow[hops.target])
        factors = spilu(build_generator(is_dominant, _DIAGONAL_SHIFT), drop_tol=threshold, **_ILU_OPTIONS)
        solution, exit_code = bicgstab(
            generator,
            right_side / norm,
            rtol=_RELATIVE_TOLERANCE,
            atol=roundoff / norm,
            maxiter=_MAX_ITERATIONS,
            M=LinearOperator(generator.shape, factors.solve),
        )
        if exit_code == 0:
            return solution * scale * norm
    raise ItemError(
        "convergence",
        f"the master equation did not converge in {_MAX_ITERATIONS} iterations: the disorder is too strong for "
        "`temperatures_k`",
    )
