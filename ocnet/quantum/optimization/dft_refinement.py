"""DFT geometry optimization in a few DFT gradients, with GFN2 as the surrogate surface.

The two methods differ far more in gradient than in curvature, so GFN2, corrected to match the DFT gradient at one
geometry, has its minimum close to the DFT minimum.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.dft import KohnSham, converge_scf
from ocnet.quantum.engines.gfn2 import Gfn2Surface, SinglePoint, count_unpaired_electrons
from ocnet.quantum.optimization.corrected_surface import DEFAULT_RESTRAINT_SCALE, GradientCorrectedSurface
from ocnet.quantum.optimization.minimizer import Minimum, minimize_energy, validate_connectivity
from ocnet.units import ANGSTROM_PER_BOHR, EV_PER_HARTREE

_MAX_GRADIENT_COUNT = 30


class DftSurface:
    """The DFT surface of one molecule at one charge. Its points are those of `base_surface`, with DFT's energy and
    gradient.

    Args:
        geometry: The atoms and the charge.
        base_surface: GFN2 for the parent molecule, also for an ion: GFN2 often ionizes the wrong orbital.
        build_scf: Builds the unconverged SCF object of a geometry.
        density: The initial density matrix.
    """

    def __init__(
        self,
        geometry: Geometry,
        base_surface: Gfn2Surface,
        build_scf: Callable[[Geometry], KohnSham],
        density: Array | None = None,
    ) -> None:
        self._geometry = geometry
        self.base_surface = base_surface
        self._build_scf = build_scf
        # An ion starts from the closed-shell density, divided equally between the spins.
        self.density = (
            np.array([density / 2] * 2) if density is not None and count_unpaired_electrons(geometry) else density
        )
        self.scf: KohnSham = None  # the most recent solution

    def solve(self, positions_angstrom: Array) -> SinglePoint:
        """Return the DFT energy and gradient at `positions_angstrom`. Raises `ItemError` if the SCF fails."""
        point = replace(
            self.base_surface.solve(positions_angstrom), geometry=self._geometry.with_positions(positions_angstrom)
        )
        self.scf = self._build_scf(point.geometry)  # Releases the previous integrals first.
        self.scf = converge_scf(self.scf, self.density)
        self.density = np.asarray(self.scf.make_rdm1())
        gradient = self.scf.nuc_grad_method().kernel() * (EV_PER_HARTREE / ANGSTROM_PER_BOHR)
        return replace(point, energy_ev=self.scf.e_tot * EV_PER_HARTREE, gradient_ev_angstrom=gradient)


def refine_geometry(surface: DftSurface, start: SinglePoint, tolerance_ev: float) -> Minimum:
    """Minimize on `surface` from `start` until the predicted decrease is below `tolerance_ev`.

    The returned point is the last one that `surface` solved.

    Raises:
        ItemError: The connectivity changes, an SCF fails, or 30 gradients are exceeded.
    """
    point, restraint_scale = start, DEFAULT_RESTRAINT_SCALE
    for _ in range(_MAX_GRADIENT_COUNT):
        corrected = GradientCorrectedSurface(surface.base_surface, point, restraint_scale)
        estimate = minimize_energy(corrected, point)
        positions = estimate.point.geometry.positions_angstrom + estimate.remaining_angstrom
        validate_connectivity(start.geometry, estimate.point.geometry)
        predicted_decrease_ev = point.energy_ev - estimate.point.energy_ev
        if predicted_decrease_ev < tolerance_ev:
            return Minimum(point, corrected.compute_tangent(positions), [])
        previous, point = point, surface.solve(positions)
        if previous.energy_ev - point.energy_ev < predicted_decrease_ev / 4:  # GFN2's curvature is too low.
            restraint_scale = 2 * restraint_scale + 0.2
    raise ItemError("convergence", f"the DFT geometry at charge {start.geometry.charge:+d} did not converge")
