"""The GFN2 energy surface, corrected to match the energy and gradient of a better method at one geometry."""

from dataclasses import replace

import numpy as np

from ocnet.arrays import Array
from ocnet.quantum.engines.gfn2 import Gfn2Surface, SinglePoint
from ocnet.quantum.optimization.harmonic_model import HarmonicModel

DEFAULT_RESTRAINT_SCALE = 0.05  # Keeps the correction from driving a free rotor.


class GradientCorrectedSurface:
    """`base_surface` plus a correction that reproduces the energy and gradient of `target`.

    The correction is linear in bonds and angles; in a torsion φ it follows cos 2φ, as conjugation does. A harmonic
    restraint of `restraint_scale` times the model's force constants holds the geometry near `target`.
    """

    def __init__(
        self, base_surface: Gfn2Surface, target: SinglePoint, restraint_scale: float = DEFAULT_RESTRAINT_SCALE
    ) -> None:
        base_point = base_surface.solve(target.geometry.positions_angstrom)
        model = HarmonicModel(base_point)
        self._restraints = restraint_scale * model.constants
        model.constants[model.coordinates.contact_indices] *= 1e-4  # Assigns torques to bonds, not to contacts.
        self._base_surface = base_surface
        self._origin = model.build_linearization(base_point.geometry.positions_angstrom)
        self._offset_ev = target.energy_ev - base_point.energy_ev
        self._gradient_correction = self._origin.transform_gradient(
            target.gradient_ev_angstrom - base_point.gradient_ev_angstrom
        )
        doubled = 2 * self._origin.values[model.coordinates.torsion_slice]
        self._cotangents = np.sin(doubled) * np.cos(doubled) / (np.sin(doubled) ** 2 + 0.1)  # finite at 0° and 180°

    def solve(self, positions_angstrom: Array) -> SinglePoint:
        """Return the corrected energy and gradient at `positions_angstrom`."""
        point, coordinates = self._base_surface.solve(positions_angstrom), self._origin.model.coordinates
        values, wilson = coordinates.evaluate(positions_angstrom)
        change = coordinates.compute_difference(values, self._origin.values)
        basis_values, basis_derivatives = change.copy(), np.ones_like(change)
        sine, cosine = np.sin(2 * change[coordinates.torsion_slice]), np.cos(2 * change[coordinates.torsion_slice])
        basis_values[coordinates.torsion_slice] = (sine + self._cotangents * (1 - cosine)) / 2
        basis_derivatives[coordinates.torsion_slice] = cosine + self._cotangents * sine
        gradient = wilson.T @ (self._gradient_correction * basis_derivatives + self._restraints * change)
        return replace(
            point,
            energy_ev=point.energy_ev
            + self._offset_ev
            + float(self._gradient_correction @ basis_values + self._restraints @ change**2 / 2),
            gradient_ev_angstrom=point.gradient_ev_angstrom + gradient.reshape(-1, 3),
        )

    def compute_tangent(self, positions_angstrom: Array) -> Array:
        """Return the Cartesian tangent, at the origin, of the internal-coordinate path to `positions_angstrom`."""
        coordinates = self._origin.model.coordinates
        values, _ = coordinates.evaluate(positions_angstrom)
        return self._origin.transform_step(coordinates.compute_difference(values, self._origin.values))
