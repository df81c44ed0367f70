"""One offline HTML page: a card for each row, a CIE diagram and an energy-level diagram."""

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from importlib.resources import files
from itertools import batched
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import polars as pl

from ocnet.colorimetry import compute_cie_coordinates
from ocnet.errors import InputError
from ocnet.io.display.drawings import draw_molecule
from ocnet.io.display.quantities import (
    ATOM_WEIGHT_LABELS,
    OTHER_TOPIC,
    Quantity,
    find_structure_column,
    format_group,
    get_title,
    list_quantities,
    list_title_columns,
    list_warnings,
)

MAX_ROW_COUNT = 20_000
# The page decompresses the drawings of this many rows at once, when one of their cards is shown.
_DRAWING_CHUNK_SIZE = 16
_LOCUS_WAVELENGTHS_NM = np.arange(420.0, 651.0, 5.0)


def validate_row_count(row_count: int) -> None:
    """Raise `InputError` if `row_count` rows are too many for a page."""
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"An .html output holds {MAX_ROW_COUNT:,} rows; got at least {row_count:,}. Use .csv.")


def write_html(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `batches` to `path`. The page's script inserts the user's text only as text nodes.

    Raises:
        InputError: There are over `MAX_ROW_COUNT` rows.
    """
    rows: list[dict[str, Any]] = []
    for batch in batches:
        schema = batch.schema
        rows += batch.iter_rows(named=True)
        validate_row_count(len(rows))
    quantities, title_columns = list_quantities(schema.names()), list_title_columns(schema.names())
    structure_column = find_structure_column(schema.names())
    draw_cached = lru_cache(1024)(draw_molecule)
    drawings = (_draw_row(row, structure_column, draw_cached) for row in rows)
    locus = compute_cie_coordinates(_LOCUS_WAVELENGTHS_NM, np.ones_like(_LOCUS_WAVELENGTHS_NM))
    data = {
        "quantities": [
            {
                "column": quantity.column,
                "label": quantity.label,
                "isMain": quantity.topic != OTHER_TOPIC,
                "isNumeric": schema[quantity.column].is_numeric(),
            }
            for quantity in quantities
        ],
        "rows": [_serialize_row(row, number, quantities, title_columns) for number, row in enumerate(rows, 1)],
        "locus": np.column_stack([_LOCUS_WAVELENGTHS_NM, *locus]).round(4).tolist(),
        "drawingChunkSize": _DRAWING_CHUNK_SIZE,
    }
    chunks = [_compress_json(chunk) for chunk in batched(drawings, _DRAWING_CHUNK_SIZE, strict=False)]
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    page = Template(template).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_compress_json(data),
        drawings=" ".join(chunks),
    )
    path.write_text(page, encoding="utf-8")


def _serialize_row(
    row: Mapping[str, Any], number: int, quantities: Sequence[Quantity], title_columns: Sequence[str]
) -> dict[str, Any]:
    def get_number(column: str) -> float | None:
        value = row.get(column)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def get_interval(quantity: Quantity) -> list[float | None] | None:
        return [get_number(f"{quantity.column}_{end}") for end in ("lo", "hi")] if quantity.has_interval else None

    effects = sorted(row.get("group_effects") or (), key=lambda effect: -abs(effect["effect"]))
    return {
        "title": get_title(row, title_columns, number),
        "warnings": list_warnings(row),
        "note": str(row.get("note") or ""),
        "texts": [quantity.format_with_unit(row) for quantity in quantities],
        "values": [get_number(quantity.column) for quantity in quantities],
        "intervals": list(map(get_interval, quantities)),
        "effects": [[format_group(effect), f"{effect['effect']:+.3g}"] for effect in effects],
    }


def _draw_row(row: Mapping[str, Any], structure_column: str | None, draw_cached: Any) -> list[tuple[str, str]]:
    """Return (caption, SVG) for the structure, followed by its orbital and group maps."""
    smiles = row[structure_column] if structure_column else None
    if not isinstance(smiles, str) or not (drawing := draw_cached(smiles)):
        return []
    maps = {label: row[column] for column, label in ATOM_WEIGHT_LABELS.items() if isinstance(row.get(column), list)}
    if effects := row.get("group_effects"):
        effects = sorted(effects, key=lambda effect: -len(effect["atom_indices"]))  # The innermost group wins.
        weights = {index: effect["effect"] for effect in effects for index in effect["atom_indices"]}
        caption = f"groups that raise (orange) or lower (blue) {row['explained_column']}"
        maps[caption] = [weights.get(index, 0.0) for index in range(max(weights, default=0) + 1)]
    return [("", drawing), *((caption, draw_molecule(smiles, values)) for caption, values in maps.items())]


def _compress_json(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value, allow_nan=False).encode(), 6, mtime=0)).decode()
