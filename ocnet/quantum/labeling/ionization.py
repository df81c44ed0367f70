"""Vertical ionization energies and four-point reorganization energies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ocnet.chem.geometry import Geometry

if TYPE_CHECKING:  # The command line imports `Carrier`, and must not load xtb or SciPy.
    from ocnet.quantum.engines.gfn2 import SinglePoint
    from ocnet.quantum.optimization.minimizer import EnergySurface, Minimum

Carrier = Literal["hole", "electron"]


@dataclass(frozen=True)
class Ionization:
    """The energies of adding or removing one electron."""

    vertical_ev: float  # E(ion) − E(parent) at the parent's minimum
    reorg_ev: float


def build_ion(geometry: Geometry, carrier: Carrier) -> Geometry:
    """Return `geometry` with the charge of one more `carrier`."""
    return replace(geometry, charge=geometry.charge + {"hole": 1, "electron": -1}[carrier])


def compute_ionization(
    molecule: EnergySurface, minimum: Minimum, ion: EnergySurface, relax_ion: Callable[[SinglePoint], Minimum]
) -> Ionization:
    """Return the vertical energy and Nelsen's λ = D(parent's minimum) − D(ion's minimum), where D = E(ion) − E(parent).

    Args:
        molecule: The surface of the parent molecule.
        minimum: The minimum on `molecule`.
        ion: The surface of the ion.
        relax_ion: Minimizes on `ion` from a given point.
    """
    vertical = ion.solve(minimum.point.geometry.positions_angstrom)
    relaxed = relax_ion(vertical)
    neutral_at_ion_minimum = molecule.solve(relaxed.point.geometry.positions_angstrom)
    before, after = (
        _compute_ionization_gap_ev(vertical, minimum.point, minimum),
        _compute_ionization_gap_ev(relaxed.point, neutral_at_ion_minimum, relaxed),
    )
    return Ionization(before, before - after)


def build_ion_properties(cation: Ionization, anion: Ionization, vacuum_shift_ev: float = 0) -> dict[str, float]:
    """Return the label's ion properties from `cation` and `anion`, less `vacuum_shift_ev` on the vertical energies."""
    return {
        "vertical_ip_ev": cation.vertical_ev - vacuum_shift_ev,
        "vertical_ea_ev": -anion.vertical_ev - vacuum_shift_ev,
        "hole_reorg_ev": cation.reorg_ev,
        "electron_reorg_ev": anion.reorg_ev,
    }


def _compute_ionization_gap_ev(ion: SinglePoint, molecule: SinglePoint, minimum: Minimum) -> float:
    """Return D, extrapolated linearly along the remaining displacement of `minimum`, which saves one step."""
    gradient = ion.gradient_ev_angstrom - molecule.gradient_ev_angstrom
    return float(ion.energy_ev - molecule.energy_ev + np.vdot(gradient, minimum.remaining_angstrom))
