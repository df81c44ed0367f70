"""The CIE 1931 chromaticity of an emission band."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ocnet.arrays import Array

MIN_VISIBLE_NM, MAX_VISIBLE_NM = 380, 780
# Vibronic progressions put more of a band on its red side. This value is assumed, not fitted.
_RED_WIDTH_FRACTION = 0.7
_OFFSETS = np.linspace(-3.5, 3.5, 71)  # from the peak, in half-widths at half maximum


def compute_cie_coordinates(peak_nm: ArrayLike, fwhm_nm: ArrayLike) -> tuple[Array, Array]:
    """Return x and y of bands at `peak_nm` with the full width `fwhm_nm`, or NaN where the peak is not visible.

    A band is two half Gaussians in wavelength, with 70% of its width on the red side.
    """
    peaks, widths = np.broadcast_arrays(np.asarray(peak_nm, float), np.asarray(fwhm_nm, float))
    side_fractions = np.interp(_OFFSETS, [-1e-9, 1e-9], [1 - _RED_WIDTH_FRACTION, _RED_WIDTH_FRACTION])
    wavelengths_nm = peaks[..., None] + widths[..., None] * side_fractions * _OFFSETS
    weights = np.exp2(-(_OFFSETS**2)) * side_fractions
    grid_nm, *functions = _load_color_matching_functions().T
    x, y, z = (np.interp(wavelengths_nm, grid_nm, function, left=0, right=0) @ weights for function in functions)
    total = np.where((peaks >= MIN_VISIBLE_NM) & (peaks <= MAX_VISIBLE_NM), x + y + z, np.nan)
    return x / total, y / total


@cache
def _load_color_matching_functions() -> Array:
    return np.loadtxt(Path(__file__).with_name("cie_1931.csv"), delimiter=",")
