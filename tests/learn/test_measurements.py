import polars as pl
import pytest

from ocnet.errors import InputError
from ocnet.io.table import read_table
from ocnet.learn.measurements import (
    find_measurement_column,
    get_property_name,
    parse_bounded_measurements,
    parse_measurements,
)


@pytest.mark.parametrize(
    ("header", "cells", "name", "expected"),
    [
        ("PLQY (%)", ["78", "0.7", "1.25"], "plqy", [0.78, 0.007, 0.0125]),
        ("plqy_percent", ["0.5", "0.9"], "plqy", [0.005, 0.009]),
        ("Quantum yield", ["0.78", "45%", "1"], "plqy", [0.78, 0.45, 1]),
        ("plqy", ["78", "20", "0", "1.2", "35"], "plqy", [0.78, 0.2, 0, 0.012, 0.35]),
        ("Emission (eV)", ["2.48"], "emission_nm", [499.94]),
        ("Absorption max [cm-1]", ["25000"], "absorption_nm", [400]),
        ("S0-S1 / nm", ["400"], "s0s1_ev", [3.0996]),
        ("hole_reorg_mev", ["185"], "hole_reorg_ev", [0.185]),
        ("HOMO (Hartree)", ["-0.2"], "homo_ev", [-5.4423]),
        ("Lifetime (µs)", ["1.5"], "lifetime_ns", [1500]),
        ("PCE (%)", ["12.5", "9%"], "pce_percent", [12.5, 9]),
        ("homo_mev", ["304.2"], None, [304.2]),
        ("FWHM (eV)", ["0.2"], None, [0.2]),
        ("yield", ["78%", "5%", "40"], None, [78, 5, 40]),
    ],
)
def test_parse_measurements_converts_to_standard_unit(header, cells, name, expected):
    values, errors = parse_measurements(pl.Series(header, cells))
    assert get_property_name(header) == name
    assert values.to_list() == pytest.approx(expected, rel=1e-4) and errors.null_count() == len(cells)


@pytest.mark.parametrize(
    ("header", "cells", "reason"),
    [
        ("plqy", ["31", "0.5", "0.7"], "'31' is outside the physical range of plqy"),
        ("plqy", ["0.5", "31", "70"], "could be a fraction or a percentage"),
        ("PLQY (%)", ["140", "50"], "outside the physical range"),
        ("emission_nm", ["2.6", "480"], "outside the physical range"),
        ("Emission (eV)", ["0", "2.6"], "outside the physical range"),
        ("emission_nm", ["480%", "480"], "has a percent sign"),
        ("homo_ev", ["5.4", "-5.4"], "outside the physical range"),
        ("yield", ["0.5", "50%"], "could be a fraction or a percentage"),
    ],
)
def test_parse_measurements_reports_only_invalid_value(header, cells, reason):
    values, errors = parse_measurements(pl.Series(header, cells))
    assert values[0] is None and reason in errors[0]
    assert values.null_count() == errors.count() == 1


def test_find_measurement_column_matches_property_in_any_unit():
    table = read_table(pl.DataFrame({"smiles": "C", "PLQY (%)": 1, "Emission (eV)": 2, "Emission (cm-1)": 3}))
    assert find_measurement_column(table, "plqy") == "PLQY (%)" and not find_measurement_column(table, "fwhm_nm")
    with pytest.raises(InputError, match="several columns of emission_nm"):
        find_measurement_column(table, "emission_nm")


@pytest.mark.parametrize(
    ("header", "cells", "expected_values", "expected_directions"),
    [
        ("PLQY (%)", ["<1", "≥ 95", "50", "<", "<=-3"], [0.01, 0.95, 0.5, None, None], [-1, 1, 0, 0, 0]),
        ("Emission (eV)", ["<1.55"], [799.898], [1]),
    ],
)
def test_parse_bounded_measurements_keeps_direction_under_conversion(
    header, cells, expected_values, expected_directions
):
    values, errors, directions = parse_bounded_measurements(pl.Series(header, cells))
    assert values.to_list() == pytest.approx(expected_values, abs=1e-3) and directions.tolist() == expected_directions
    assert errors.is_null().equals(values.is_not_null())
