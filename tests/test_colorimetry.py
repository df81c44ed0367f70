import numpy as np
import pytest

from ocnet.colorimetry import compute_cie_coordinates


@pytest.mark.parametrize(
    ("peak_nm", "expected"),
    [(450, (0.1566, 0.0177)), (520, (0.0743, 0.8338)), (600, (0.6270, 0.3725)), (700, (0.7347, 0.2653))],
)
def test_narrow_band_lies_on_spectral_locus(peak_nm, expected):
    assert compute_cie_coordinates(peak_nm, 0.1) == pytest.approx(expected, abs=5e-4)


def test_very_broad_band_approaches_equal_energy_white():
    assert compute_cie_coordinates(550, 1000) == pytest.approx((1 / 3, 1 / 3), abs=0.02)


def test_invisible_or_missing_peak_has_no_chromaticity():
    assert np.isnan(compute_cie_coordinates([300, 900, np.nan], 50)).all()
