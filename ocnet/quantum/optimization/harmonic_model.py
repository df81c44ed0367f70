"""A harmonic model in internal coordinates q, and the transformations between q and Cartesian positions x.

With force constants K and the Wilson matrix B = ∂q/∂x, the Cartesian Hessian of the model is A = BᵀKB.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from ocnet.arrays import Array
from ocnet.quantum.engines.gfn2 import SinglePoint
from ocnet.quantum.optimization.force_constants import compute_force_constants
from ocnet.quantum.optimization.internal_coordinates import InternalCoordinates, compute_distance_matrix

_MIN_CURVATURE_EV_ANGSTROM2 = 1e-4  # for motions that no coordinate spans, such as a translation
_CONTACT_ANGSTROM = 3.5
_MAX_CONTACT_CHANGE_ANGSTROM = 0.8
_STEP_TOLERANCE_ANGSTROM = 0.01
_MAX_CORRECTION_COUNT = 8


class HarmonicModel:
    """The coordinates and force constants built at `point`, valid for nearby geometries."""

    def __init__(self, point: SinglePoint) -> None:
        self.coordinates = InternalCoordinates.from_geometry(point.geometry)
        self.constants = compute_force_constants(self.coordinates, point)
        self._distances = compute_distance_matrix(point.geometry.positions_angstrom)

    def build_linearization(self, positions: Array) -> LinearizedModel:
        """Return the Wilson matrix and the factorized Cartesian Hessian at `positions`, in Å."""
        values, wilson = self.coordinates.evaluate(positions)
        scaled = wilson.data * np.repeat(self.constants, np.diff(wilson.indptr))
        hessian = (wilson.T @ sparse.csr_array((scaled, wilson.indices, wilson.indptr), shape=wilson.shape)).toarray()
        hessian.flat[:: len(hessian) + 1] += _MIN_CURVATURE_EV_ANGSTROM2
        # Linear-angle coordinates change under a rigid rotation, so rigid rotations are restrained.
        rotations = np.cross(np.eye(3)[:, None], positions - positions.mean(axis=0)).reshape(3, -1)
        hessian += rotations.T @ rotations / len(positions)
        return LinearizedModel(
            self, positions, values, wilson, cho_factor(hessian, overwrite_a=True, check_finite=False)
        )

    def is_stale_at(self, positions: Array) -> bool:
        """Return whether a contact has formed or opened, or an angle has become linear, at `positions`."""
        distances = compute_distance_matrix(positions)
        in_contact = np.minimum(distances, self._distances) < _CONTACT_ANGSTROM
        has_moved = np.abs(distances - self._distances)[in_contact].max() > _MAX_CONTACT_CHANGE_ANGSTROM
        return has_moved or not self.coordinates.is_valid_at(positions)


@dataclass(frozen=True, eq=False)
class LinearizedModel:
    """A harmonic model, linearized at one geometry."""

    model: HarmonicModel
    positions: Array
    values: Array  # q
    wilson: sparse.csr_array
    cholesky: tuple[Array, bool]  # of A

    def transform_gradient(self, gradient: Array) -> Array:
        """Return ∂E/∂q for the Cartesian `gradient`. Redundant coordinates are weighted by their force constants."""
        return self.model.constants * (self.wilson @ self._solve(gradient.ravel()))

    def apply_inverse_hessian(self, force: Array) -> Array:
        """Return the displacement of q under `force` on q: B A⁻¹ Bᵀ f."""
        return self.wilson @ self._solve(self.wilson.T @ force)

    def transform_step(self, step: Array) -> Array:
        """Return the Δx that best reproduces the internal `step` Δq, to first order."""
        return self._solve(self.wilson.T @ (self.model.constants * step)).reshape(-1, 3)

    def apply_step(self, step: Array) -> Array:
        """Return the positions that best reproduce the internal `step` Δq, iterated so that rotated groups stay
        rigid.
        """
        positions, shift = self.positions, self.transform_step(step)
        for _ in range(_MAX_CORRECTION_COUNT):
            positions = positions + shift
            if np.abs(shift).max() < _STEP_TOLERANCE_ANGSTROM:
                break
            linearized = self.model.build_linearization(positions)
            shift = linearized.transform_step(
                self.model.coordinates.compute_difference(self.values + step, linearized.values)
            )
        return positions

    def _solve(self, force: Array) -> Array:
        return cho_solve(self.cholesky, force, check_finite=False)
