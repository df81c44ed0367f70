"""Detection of saddle points, on which a minimization stops when symmetry cancels the gradient of an unstable mode."""

import numpy as np
from scipy.spatial.distance import pdist

from ocnet.arrays import Array
from ocnet.chem.connectivity import compute_distance_matrix
from ocnet.chem.geometry import Geometry
from ocnet.quantum.optimization.harmonic_model import HarmonicModel, LinearizedModel
from ocnet.quantum.optimization.minimizer import EnergySurface, Minimum, minimize_energy

_LANCZOS_STEP_COUNT = 6
_PROBE_ENERGY_EV = 0.05
# Step sizes as `InternalCoordinates.compute_step_size` measures them.
_MAX_PROBE_SIZE, _ESCAPE_STEP_SIZE = 0.1, 0.4
_MAX_ESCAPE_COUNT = 8
_SYMMETRY_TOLERANCE_ANGSTROM = 0.05


def find_stable_minimum(surface: EnergySurface, start: Geometry) -> Minimum:
    """Return the minimum of `surface` reached from `start`, past any saddle point. Raises as `minimize_energy`."""
    return escape_saddle_points(surface, minimize_energy(surface, surface.solve(start.positions_angstrom)))


def has_symmetry(geometry: Geometry) -> bool:
    """Return whether `geometry` is planar, or has two atoms with the same distances to all other atoms."""
    centered = geometry.positions_angstrom - geometry.positions_angstrom.mean(axis=0)
    if np.abs(centered @ np.linalg.eigh(centered.T @ centered)[1][:, 0]).max() < _SYMMETRY_TOLERANCE_ANGSTROM:
        return True
    profiles = np.sort(compute_distance_matrix(centered), axis=1)
    return bool(pdist(profiles, "chebyshev").min() < _SYMMETRY_TOLERANCE_ANGSTROM)


def escape_saddle_points(surface: EnergySurface, minimum: Minimum, min_decrease_ev: float = 1e-3) -> Minimum:
    """Return `minimum` if it is stable on `surface`, or else the lower minimum that its unstable modes lead to.

    A minimum that is lower by less than `min_decrease_ev` is ignored.

    Raises:
        ItemError: A minimization fails.
    """
    for _ in range(_MAX_ESCAPE_COUNT):
        linearized = HarmonicModel(minimum.point).build_linearization(minimum.point.geometry.positions_angstrom)
        curvature, mode = _find_softest_mode(surface, linearized, minimum.point.gradient_ev_angstrom)
        if curvature > 0:
            break
        step = mode * _ESCAPE_STEP_SIZE / linearized.model.coordinates.compute_step_size(linearized.values, mode)
        result = minimize_energy(surface, surface.solve(linearized.apply_step(step)))
        if result.point.energy_ev > minimum.point.energy_ev - min_decrease_ev:
            break
        minimum = result
    return minimum


def _find_softest_mode(surface: EnergySurface, linearized: LinearizedModel, gradient: Array) -> tuple[float, Array]:
    """Return the lowest curvature relative to the model's, and its internal displacement, by Lanczos iteration.

    Relative curvatures cluster around 1, so a negative one is isolated and converges in a few finite differences.
    """
    model, origin_gradient = linearized.model, linearized.transform_gradient(gradient)
    coordinates = model.coordinates
    # The initial force acts on the soft coordinates: linear angles, torsions and out-of-plane bends.
    force = np.random.default_rng(0).normal(size=len(model.constants))
    force[: len(coordinates.pairs) + len(coordinates.angles)] = 0
    directions: list[Array] = []
    hessian_products: list[Array] = []
    for _ in range(_LANCZOS_STEP_COUNT):
        direction = linearized.apply_inverse_hessian(force)
        for previous in directions:
            direction -= (direction @ (model.constants * previous)) * previous
        if (norm := np.sqrt(direction @ (model.constants * direction))) < 1e-2:
            break
        direction /= norm
        size = coordinates.compute_step_size(linearized.values, direction)
        length = min(np.sqrt(2 * _PROBE_ENERGY_EV), _MAX_PROBE_SIZE / size)
        probe = surface.solve(linearized.apply_step(length * direction))
        at_probe = model.build_linearization(probe.geometry.positions_angstrom)
        force = (at_probe.transform_gradient(probe.gradient_ev_angstrom) - origin_gradient) / length
        directions.append(direction)
        hessian_products.append(force)
    if not directions:
        return np.inf, force
    projected = np.inner(directions, hessian_products)
    curvatures, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return float(curvatures[0]), vectors[:, 0] @ np.array(directions)
