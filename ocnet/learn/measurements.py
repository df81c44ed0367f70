"""Measured values in users' tables. Each known property has one name, one unit and a physical range."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ocnet.arrays import Array, BoolArray, IntArray
from ocnet.errors import InputError
from ocnet.io.columns import format_column_names, split_header_unit
from ocnet.io.numbers import is_percent_cell, parse_numbers, parse_texts
from ocnet.io.table import InputTable
from ocnet.units import EV_PER_HARTREE, KJ_MOL_PER_EV, PHOTON_EV_NM

# A unit's conversion to the property's unit is factor · value ** exponent.
_Conversions = Mapping[str | None, tuple[float, int]]

_WAVELENGTH_NM: _Conversions = {
    "nm": (1, 1), "um": (1e3, 1), "angstrom": (0.1, 1), "ev": (PHOTON_EV_NM, -1), "cm-1": (1e7, -1),
}  # fmt: skip
# Without meV: `homo_mev` and `lumo_mev` are couplings.
_LEVEL_EV: _Conversions = {
    "ev": (1, 1), "hartree": (EV_PER_HARTREE, 1),
    "kcal/mol": (4.184 / KJ_MOL_PER_EV, 1), "kj/mol": (1 / KJ_MOL_PER_EV, 1),
}  # fmt: skip
_ENERGY_EV: _Conversions = {**_LEVEL_EV, "mev": (1e-3, 1), "cm-1": (PHOTON_EV_NM / 1e7, 1)}
_TRANSITION_EV: _Conversions = {**_ENERGY_EV, "nm": (PHOTON_EV_NM, -1)}
_TIME_NS: _Conversions = {"ps": (1e-3, 1), "ns": (1, 1), "us": (1e3, 1), "ms": (1e6, 1)}


@dataclass(frozen=True)
class _Property:
    stems: tuple[str, ...]  # headers without their unit, case and punctuation
    conversions: _Conversions
    minimum: float
    maximum: float


_PROPERTIES = {
    "absorption_nm": _Property(("absorption", "absorptionmax"), _WAVELENGTH_NM, 100, 3000),
    "emission_nm": _Property(("emission", "emissionmax", "maxwavelength"), _WAVELENGTH_NM, 100, 3000),
    # A width in energy units cannot be converted without the position of its band.
    "fwhm_nm": _Property(("fwhm", "emifwhm"), {"nm": (1, 1)}, 0, 1000),
    "plqy": _Property(("plqy", "quantumyield"), {None: (1, 1), "fraction": (1, 1), "%": (0.01, 1)}, 0, 1),
    "pce_percent": _Property(("pce",), {"%": (1, 1), "fraction": (100, 1)}, 0, 100),
    "lifetime_ns": _Property(("lifetime",), _TIME_NS, 0, np.inf),
    "homo_ev": _Property(("homo",), _LEVEL_EV, -30, 2),
    "lumo_ev": _Property(("lumo",), _LEVEL_EV, -25, 10),
    "gap_ev": _Property(("gap",), _TRANSITION_EV, 0, 30),
    "s0s1_ev": _Property(("s0s1",), _TRANSITION_EV, 0, 20),
    "s0t1_ev": _Property(("s0t1",), _TRANSITION_EV, 0, 20),
    "delta_est_ev": _Property(("deltaest",), _ENERGY_EV, -1, 6),
    "vertical_ip_ev": _Property(("verticalip",), _ENERGY_EV, 0, 30),
    "vertical_ea_ev": _Property(("verticalea",), _ENERGY_EV, -15, 15),
    "hole_reorg_ev": _Property(("holereorg",), _ENERGY_EV, 0, 10),
    "electron_reorg_ev": _Property(("electronreorg",), _ENERGY_EV, 0, 10),
}
_NAMES_BY_STEM = {stem: name for name, definition in _PROPERTIES.items() for stem in definition.stems}
_MIN_OBVIOUS_PERCENTAGE = 1.5


def get_property_name(header: str) -> str | None:
    """Return the known property in the column `header`, or None: `Emission (eV)` gives `emission_nm`."""
    stem, unit = split_header_unit(header)
    name = _NAMES_BY_STEM.get(stem.replace("_", ""))
    return name if name and unit in _PROPERTIES[name].conversions else None


def find_measurement_column(table: InputTable, name: str) -> str | None:
    """Return the column of `table` that is called `name`, or else holds the same property in any unit, or None.

    Raises:
        InputError: Several columns match.
    """
    if (header := table.find_column(name)) or not (property_name := get_property_name(name)):
        return header
    headers = [header for header in table.columns if get_property_name(header) == property_name]
    if len(headers) > 1:
        raise InputError(f"{table.name} has several columns of {property_name} ({format_column_names(headers)}).")
    return headers[0] if headers else None


def parse_measurements(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parse `cells`, a whole column named by its header, and convert a known property to its standard unit.

    A quantum yield without a unit is in percent if most values exceed 1.5. A bare value of at most 1 among such
    percentages could be a fraction, and is reported.

    Returns:
        Each cell's value, which is null if it is missing, invalid, ambiguous or outside the property's physical range;
        and its error message or null.
    """
    parsed, syntax_errors = parse_numbers(cells)
    values, has_percent_sign = parsed.to_numpy(), is_percent_cell(cells).to_numpy()
    name, (_, unit) = get_property_name(cells.name), split_header_unit(cells.name)
    bare_values = np.where(has_percent_sign, np.nan, values)
    if name == "plqy":
        is_implicit_percent = 2 * np.sum(bare_values > _MIN_OBVIOUS_PERCENTAGE) > np.isfinite(bare_values).sum()
    else:
        is_implicit_percent = bool(has_percent_sign.any())

    rejections: dict[str, BoolArray] = {}
    if unit is None and is_implicit_percent:
        unit = "%"
        is_ambiguous = (bare_values > 0) & (bare_values <= 1)
        rejections["could be a fraction or a percentage; give the unit in the header"] = is_ambiguous
    if name:
        definition = _PROPERTIES[name]
        values = _convert_unit(values, definition.conversions[unit])
        if "%" in definition.conversions:
            values = np.where(has_percent_sign, _convert_unit(parsed.to_numpy(), definition.conversions["%"]), values)
        else:
            rejections[f"has a percent sign, but the unit is {unit}"] = has_percent_sign & ~np.isnan(values)
        limits = f"{definition.minimum:g} to {definition.maximum:g}"
        is_outside = (values < definition.minimum) | (values > definition.maximum) | np.isinf(values)
        rejections[f"is outside the physical range of {name}, {limits}"] = is_outside

    errors = syntax_errors.to_list()
    for reason, mask in rejections.items():
        for row in np.flatnonzero(mask).tolist():
            errors[row] = errors[row] or f"{cells.name} '{parsed[row]:g}' {reason}"
        values = np.where(mask, np.nan, values)
    return pl.Series(cells.name, values, nan_to_null=True), pl.Series(syntax_errors.name, errors, pl.String)


def parse_bounded_measurements(cells: pl.Series) -> tuple[pl.Series, pl.Series, IntArray]:
    """Parse `cells` as `parse_measurements` does, but accept bounds such as `<0.01` and `≥ 800`.

    Returns:
        The values, the error messages, and for each cell -1 if the true value is below the returned one, 1 if it is
        above, and 0 if it is exact.
    """
    texts = parse_texts(cells)
    is_below, is_above = (texts.str.contains(pattern).fill_null(False).to_numpy() for pattern in ("^[<≤]", "^[>≥]"))
    if not (is_below | is_above).any():
        return *parse_measurements(cells), np.zeros(len(cells), np.int8)
    values, errors = parse_measurements(texts.str.replace(r"^([<>]=?|[≤≥])\s*([^\s<>])", "${2}"))
    name, (_, unit) = get_property_name(cells.name), split_header_unit(cells.name)
    _, exponent = _PROPERTIES[name].conversions[unit] if name else (1, 1)
    return values, errors, (is_above.astype(np.int8) - is_below) * exponent * values.is_not_null().to_numpy()


def _convert_unit(values: Array, conversion: tuple[float, int]) -> Array:
    factor, exponent = conversion
    with np.errstate(divide="ignore", over="ignore"):
        if exponent < 0:
            return factor / values
        # Division keeps 78% at exactly 0.78.
        return values / (1 / factor) if factor < 1 else values * factor
