"""The label, unit and topic of result columns, and their values as text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ocnet.io.columns import find_matching_columns, find_smiles_columns

# Each topic lists (column, label, unit). Both orders are the order of display.
_TOPICS = {
    "Design": [("chance", "chance of meeting the goals", ""), ("sa_score", "synthetic accessibility", "")],
    "Solar cell": [
        ("pce_percent", "efficiency", "%"),
        ("voc_v", "open-circuit voltage", "V"),
        ("jsc_ma_cm2", "short-circuit current", "mA/cm²"),
        ("fill_factor", "fill factor", ""),
    ],
    "Spectra": [
        ("absorption_nm", "absorption", "nm"),
        ("emission_nm", "emission", "nm"),
        ("plqy", "quantum yield", ""),
        ("plqy_percent", "quantum yield", "%"),
        ("fwhm_nm", "emission width", "nm"),
        ("lifetime_ns", "lifetime", "ns"),
        ("log_extinction", "log₁₀ ε", ""),
        ("cie_x", "CIE x", ""),
        ("cie_y", "CIE y", ""),
    ],
    "Energy levels": [
        ("homo_exp_ev", "HOMO, experimental scale", "eV"),
        ("lumo_exp_ev", "LUMO, experimental scale", "eV"),
        ("optical_gap_ev", "optical gap", "eV"),
        ("homo_ev", "HOMO", "eV"),
        ("lumo_ev", "LUMO", "eV"),
        ("gap_ev", "gap", "eV"),
        ("vertical_ip_ev", "ionization energy", "eV"),
        ("vertical_ea_ev", "electron affinity", "eV"),
    ],
    "Excited states": [
        ("s0s1_ev", "S1", "eV"),
        ("s0t1_ev", "T1", "eV"),
        ("t1_exp_ev", "T1, 0–0", "eV"),
        ("delta_est_ev", "S1 − T1", "eV"),
        ("oscillator_strength", "oscillator strength", ""),
    ],
    "Charge transport": [
        ("hole_mobility_cm2_vs", "hole mobility", "cm²/V·s"),
        ("electron_mobility_cm2_vs", "electron mobility", "cm²/V·s"),
        ("homo_mev", "HOMO coupling", "meV"),
        ("lumo_mev", "LUMO coupling", "meV"),
        ("hole_reorg_ev", "hole reorganization", "eV"),
        ("electron_reorg_ev", "electron reorganization", "eV"),
        ("density_g_cm3", "density", "g/cm³"),
    ],
}
OTHER_TOPIC = "Other"
ATOM_WEIGHT_LABELS = {
    "homo_by_atom": "HOMO",
    "lumo_by_atom": "LUMO",
    "hole_by_atom": "hole",
    "electron_by_atom": "electron",
}
# These columns are displayed as warnings, notes or maps, and not as quantities.
_ANNOTATION_COLUMNS = {
    "status", "note", "in_domain", "domain_reason", "explained_column", "group_effects", *ATOM_WEIGHT_LABELS
}  # fmt: skip
_MAX_PRINTED_LIST_LENGTH = 4


@dataclass(frozen=True)
class Quantity:
    """A column to display. With `has_interval`, the table also has its `_lo` and `_hi` columns."""

    column: str
    label: str
    unit: str
    topic: str
    has_interval: bool

    def format_value(self, row: Mapping[str, Any]) -> str:
        """Return the value in `row` with its interval and without the unit, such as `462 (442–482)`."""
        value = row[self.column]
        bounds: list[Any] = [row[f"{self.column}_{end}"] for end in ("lo", "hi")] if self.has_interval else [None]
        if not all(isinstance(number, float) and math.isfinite(number) for number in (value, *bounds)):
            return format_cell(value)
        low, high = bounds
        # Two significant digits of the interval's width.
        decimal_count = max(1 - math.floor(math.log10(high - low)), 0) if high > low else 3
        number_format = f"z.{decimal_count}f" if decimal_count <= 5 else ".2e"
        separator = " to " if low < 0 or "e" in number_format else "–"
        return f"{value:{number_format}} ({low:{number_format}}{separator}{high:{number_format}})"

    def format_with_unit(self, row: Mapping[str, Any]) -> str:
        """Return `format_value(row)` followed by the unit, or an empty string for a missing value."""
        text = self.format_value(row)
        return f"{text} {self.unit}".strip() if text else ""


def list_quantities(columns: Sequence[str]) -> list[Quantity]:
    """Return the quantities among `columns`, most important first: other predictions, known columns, then the rest."""
    names = set(columns)
    interval_columns = {name for name in columns if {f"{name}_lo", f"{name}_hi"} <= names}
    known = [
        Quantity(column, label, unit, topic, column in interval_columns)
        for topic, definitions in _TOPICS.items()
        for column, label, unit in definitions
        if column in names
    ]
    excluded = {quantity.column for quantity in known} | _ANNOTATION_COLUMNS
    excluded |= {f"{name}_{end}" for name in interval_columns for end in ("lo", "hi")}
    remaining = [name for name in columns if name not in excluded]
    predicted = [Quantity(name, name, "", "Predicted", True) for name in remaining if name in interval_columns]
    other = [Quantity(name, name, "", OTHER_TOPIC, False) for name in remaining if name not in interval_columns]
    return predicted + known + other


def find_structure_column(columns: Sequence[str]) -> str | None:
    """Return the one of `columns` to draw: the structure that was computed, or else the SMILES column."""
    return "standard_smiles" if "standard_smiles" in columns else next(iter(find_smiles_columns(columns, None)), None)


def list_title_columns(columns: Sequence[str]) -> list[str]:
    """Return the `columns` that can identify a row, best first: a name, the input structure, the computed one."""
    names = [column for name in ("name", "title", "file", "comment") for column in find_matching_columns(name, columns)]
    inputs = find_smiles_columns([column for column in columns if column != "standard_smiles"], None)
    return names + inputs + (["standard_smiles"] if "standard_smiles" in columns else [])


def get_title(row: Mapping[str, Any], title_columns: Sequence[str], row_number: int) -> str:
    """Return the first nonempty cell of `row` among `title_columns`, or else `row_number`."""
    return next((str(row[column]) for column in title_columns if row[column]), f"row {row_number}")


def list_warnings(row: Mapping[str, Any]) -> list[str]:
    """Return why `row` failed or is outside a model's domain."""
    if row.get("status") not in (None, "ok"):
        return [f"Failed: {row['status']}"]
    if row.get("in_domain") is False:
        return [f"Out of domain: {row.get('domain_reason') or 'unlike the training molecules'}"]
    return []


def format_group(effect: Mapping[str, Any]) -> str:
    """Return the SMILES of the group in `effect`, an item of the `group_effects` column, with any warning."""
    return effect["group"] if effect["in_domain"] else f"{effect['group']} (out of domain)"


def format_cell(cell: object) -> str:
    """Return `cell` as short text: four significant digits, and the start of a list."""
    match cell:
        case None:
            return ""
        case float():
            return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e12 else f"{cell:.4g}"
        case list():
            suffix = f", … {len(cell)} in all" if len(cell) > _MAX_PRINTED_LIST_LENGTH else ""
            return f"[{', '.join(map(format_cell, cell[:_MAX_PRINTED_LIST_LENGTH]))}{suffix}]"
    return str(cell)
