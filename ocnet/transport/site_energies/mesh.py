"""Smooth periodic fields on a regular mesh, represented by their real FFT."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from ocnet.arrays import Array


@dataclass(frozen=True, eq=False)
class PeriodicMesh:
    """A mesh over a triclinic cell, with cubic B-spline interpolation."""

    cell_angstrom: Array
    max_spacing_angstrom: float

    @cached_property
    def shape(self) -> tuple[int, ...]:
        counts = np.ceil(np.linalg.norm(self.cell_angstrom, axis=1) / self.max_spacing_angstrom).astype(int)
        return tuple(fft.next_fast_len(count, real=True) for count in counts)

    @cached_property
    def voxel_angstrom3(self) -> float:
        return abs(np.linalg.det(self.cell_angstrom)) / np.prod(self.shape)

    @cached_property
    def wavenumbers_squared(self) -> Array:
        """k² in 1/Å² for each FFT coefficient. It is infinite at k = 0, so that filters remove the uniform term."""
        reciprocal = np.linalg.inv(self.cell_angstrom) * self.shape
        squared = sum(
            sum(step * phase for step, phase in zip(row, self._phases, strict=True)) ** 2 for row in reciprocal
        )
        return np.where(squared, squared, np.inf)

    @cached_property
    def _spline_response(self) -> Array:
        """The attenuation of each FFT coefficient by a cubic B-spline."""
        first, second, third = ((2 + np.cos(phase)) / 3 for phase in self._phases)
        return first * second * third

    @cached_property
    def _phases(self) -> tuple[Array, ...]:
        frequencies = fft.fftfreq(self.shape[0]), fft.fftfreq(self.shape[1]), fft.rfftfreq(self.shape[2])
        return tuple(2 * np.pi * axis for axis in np.ix_(*frequencies))

    def scatter_points(self, points_angstrom: Array, values: Array) -> Array:
        """Return the FFT of the density of `values` at `points_angstrom`, each spread over 4 × 4 × 4 nodes."""
        corner, t = np.divmod(self._to_mesh_coordinates(points_angstrom), 1)
        outer = np.array([(1 - t) ** 3, t**3]) / 6
        weights = np.array([outer[0], 2 / 3 - t**2 + 3 * outer[1], 2 / 3 - (1 - t) ** 2 + 3 * outer[0], outer[1]])
        density = np.zeros(self.shape)
        for offset in np.ndindex(4, 4, 4):
            nodes = (corner.astype(int) + offset - 1) % self.shape
            np.add.at(density, tuple(nodes.T), values * weights[offset, :, range(3)].prod(axis=0))
        return fft.rfftn(density) / (self.voxel_angstrom3 * self._spline_response)

    def sample(self, coefficients: Array, points_angstrom: Array) -> Array:
        """Interpolate the field whose FFT is `coefficients` at `points_angstrom`."""
        splines = fft.irfftn(coefficients / self._spline_response, self.shape)
        coordinates = self._to_mesh_coordinates(points_angstrom).T
        return ndimage.map_coordinates(splines, coordinates, mode="grid-wrap", prefilter=False)

    def _to_mesh_coordinates(self, points_angstrom: Array) -> Array:
        return points_angstrom @ np.linalg.inv(self.cell_angstrom) % 1 * self.shape
