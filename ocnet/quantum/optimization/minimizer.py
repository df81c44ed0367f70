"""Geometry optimization by quasi-Newton steps in internal coordinates, preconditioned by a model Hessian."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from rdkit.Chem import GetPeriodicTable

from ocnet.arrays import Array
from ocnet.chem.connectivity import compute_distance_matrix, find_bonds
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import Gfn2Surface, SinglePoint
from ocnet.quantum.optimization.harmonic_model import HarmonicModel, LinearizedModel
from ocnet.quantum.optimization.internal_coordinates import BOND_SCALE, compute_covalent_lengths

_TOLERANCE_EV = 3e-4  # on the predicted energy decrease
_MAX_STEP_COUNT = 600
_HISTORY_SIZE = 30
_TRANSFERRED_HISTORY_SIZE = 8
_MAX_STEP_SIZE = 0.5  # as `InternalCoordinates.compute_step_size` measures it
_MIN_STEP_SIZE = 0.01  # Below this, an energy increase is SCF noise and the step is accepted.
_MIN_CURVATURE_RATIO = 0.1  # relative to the model's curvature
_BROKEN_BOND_SCALE, _FORMED_BOND_SCALE = 1.45, 1.15  # times the sum of covalent radii

OptimizationStep = tuple[SinglePoint, SinglePoint]


class EnergySurface(Protocol):
    """The energy and gradient of one molecule at one charge."""

    def solve(self, positions_angstrom: Array) -> SinglePoint:
        """Return the energy, gradient and electronic structure at `positions_angstrom`."""
        ...


@dataclass(frozen=True, eq=False)
class Minimum:
    """The result of a minimization."""

    point: SinglePoint
    remaining_angstrom: Array  # (atoms, 3) the estimated displacement to the exact minimum
    steps: list[OptimizationStep]  # the most recent steps, which can seed a nearby minimization


def relax_geometry(geometry: Geometry) -> SinglePoint:
    """Return the GFN2 minimum reached from `geometry`. Raises `ItemError` as `minimize_energy` does."""
    surface = Gfn2Surface(geometry)
    return minimize_energy(surface, surface.solve(geometry.positions_angstrom)).point


def minimize_energy(
    surface: EnergySurface, start: SinglePoint, known_steps: Sequence[OptimizationStep] = ()
) -> Minimum:
    """Minimize the energy on `surface` from `start` until the predicted decrease is below 0.3 meV.

    `known_steps` seeds the L-BFGS history.

    Raises:
        ItemError: The connectivity changes, an SCF fails, or 600 steps are exceeded.
    """
    steps, trust_radius = list(known_steps), _MAX_STEP_SIZE
    best, secants = _rebuild_model(start, steps)
    for _ in range(_MAX_STEP_COUNT):
        model = best.linearized.model
        step = _compute_quasi_newton_step(best, secants[-_HISTORY_SIZE:])
        if -best.gradient @ step / 2 < _TOLERANCE_EV:
            return Minimum(best.point, best.linearized.transform_step(step), steps[-_TRANSFERRED_HISTORY_SIZE:])
        step_size = model.coordinates.compute_step_size(best.linearized.values, step)
        trial = _Iterate.from_point(
            model, surface.solve(best.linearized.apply_step(step * min(1, trust_radius / step_size)))
        )
        steps.append((best.point, trial.point))
        secants.append(_compute_secant(best, trial))
        if trial.point.energy_ev > best.point.energy_ev and min(trust_radius, step_size) > _MIN_STEP_SIZE:
            trust_radius = min(trust_radius, step_size) / 2
            continue
        best, trust_radius = trial, min(_MAX_STEP_SIZE, 1.5 * trust_radius)
        validate_connectivity(start.geometry, best.point.geometry)
        if model.is_stale_at(best.linearized.positions):
            best, secants = _rebuild_model(best.point, steps)
    raise ItemError("convergence", f"the geometry at charge {start.geometry.charge:+d} did not converge")


@dataclass(frozen=True, eq=False)
class _Iterate:
    point: SinglePoint
    linearized: LinearizedModel
    gradient: Array  # ∂E/∂q

    @classmethod
    def from_point(cls, model: HarmonicModel, point: SinglePoint) -> Self:
        linearized = model.build_linearization(point.geometry.positions_angstrom)
        return cls(point, linearized, linearized.transform_gradient(point.gradient_ev_angstrom))


def _rebuild_model(point: SinglePoint, steps: list[OptimizationStep]) -> tuple[_Iterate, list[tuple[Array, Array]]]:
    """Build a model at `point`, and express the most recent `steps` in its coordinates."""
    model, recent = HarmonicModel(point), steps[-_TRANSFERRED_HISTORY_SIZE:]
    iterates = {end: _Iterate.from_point(model, end) for end in {point}.union(*recent)}
    return iterates[point], [_compute_secant(iterates[origin], iterates[end]) for origin, end in recent]


def _compute_secant(origin: _Iterate, end: _Iterate) -> tuple[Array, Array]:
    """Return the changes in q and in ∂E/∂q, with Powell damping to keep the curvature positive."""
    model = origin.linearized.model
    step, change = (
        model.coordinates.compute_difference(end.linearized.values, origin.linearized.values),
        end.gradient - origin.gradient,
    )
    expected = model.constants * step
    if (ratio := step @ change / (step @ expected)) < _MIN_CURVATURE_RATIO:
        change += (_MIN_CURVATURE_RATIO - ratio) / (1 - ratio) * (expected - change)
    return step, change


def _compute_quasi_newton_step(current: _Iterate, secants: list[tuple[Array, Array]]) -> Array:
    """Apply the L-BFGS two-loop recursion, with the model as the initial Hessian."""
    force, coefficients = -current.gradient, []
    for step, change in reversed(secants):
        coefficients.append(step @ force / (step @ change))
        force -= coefficients[-1] * change
    step_direction = current.linearized.apply_inverse_hessian(force)
    for (step, change), coefficient in zip(secants, reversed(coefficients), strict=True):
        step_direction += (coefficient - change @ step_direction / (step @ change)) * step
    return step_direction


def validate_connectivity(start: Geometry, result: Geometry) -> None:
    """Raise `ItemError`, with the elements of the bond, if a bond of `start` is broken or a new one formed in
    `result`.
    """
    covalent = compute_covalent_lengths(start.atomic_numbers)
    before, after = (compute_distance_matrix(geometry.positions_angstrom) / covalent for geometry in (start, result))
    changes = {
        "broke": find_bonds(start, scale=BOND_SCALE) & (after > _BROKEN_BOND_SCALE),
        "formed": (before > _BROKEN_BOND_SCALE) & (after < _FORMED_BOND_SCALE),
    }
    for verb, changed in changes.items():
        if changed.any():
            numbers = start.atomic_numbers[np.argwhere(changed)[0]].tolist()
            bond = "–".join(map(GetPeriodicTable().GetElementSymbol, numbers))
            raise ItemError("geometry", f"relaxing at charge {start.charge:+d} {verb} a bond ({bond})")
