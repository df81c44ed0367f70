"""Result tables as lines of text: complete for pipes, and as a card or a compact table for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from typing import Any

import polars as pl

from ocnet.io.display.quantities import (
    OTHER_TOPIC,
    Quantity,
    format_cell,
    format_group,
    get_title,
    list_quantities,
    list_title_columns,
    list_warnings,
)

_WIDTH_SAMPLE_ROW_COUNT = 1000
_MAX_VERTICAL_ROW_COUNT = 12
_MAX_COLUMN_WIDTH = 60
_MAX_TITLE_WIDTH, _MAX_LABEL_WIDTH = 22, 32
_MAX_GROUP_COUNT = 8
_GAP = "  "

type _Row = Mapping[str, Any]


def format_complete_table(batches: Iterable[pl.DataFrame], vertical_width: int | None) -> Iterator[str]:
    """Yield every column of `batches`, aligned. A short table wider than `vertical_width` gets a line for each cell."""
    schema, rows = _iter_rows(batches)
    texts = ([format_cell(cell) for cell in row.values()] for row in rows)
    first_rows = list(islice(texts, _WIDTH_SAMPLE_ROW_COUNT))
    header = schema.names()
    widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(header, *first_rows, strict=True)]
    if (
        vertical_width
        and sum(widths) + 2 * len(widths) > vertical_width
        and 0 < len(first_rows) <= _MAX_VERTICAL_ROW_COUNT
    ):
        label_width = max(map(len, header))
        for index, row in enumerate(first_rows):
            yield from [""] if index else []
            yield from (f"{name:<{label_width}}{_GAP}{cell}" for name, cell in zip(header, row, strict=True) if cell)
        return
    is_numeric = [dtype.is_numeric() for dtype in schema.dtypes()]
    for row in chain([header, ["─" * width for width in widths]], first_rows, texts):
        yield _align_cells(row, widths, is_numeric)


def format_summary(batches: Iterable[pl.DataFrame], width: int) -> Iterator[str]:
    """Yield lines that fit `width`: a card for one row of `batches`, or a table of the main columns for several."""
    schema, rows = _iter_rows(batches)
    first_rows = list(islice(rows, _WIDTH_SAMPLE_ROW_COUNT))
    if len(first_rows) == 1:
        return _format_card(first_rows[0], width)
    return _format_compact_table(schema, first_rows, rows, width)


def _iter_rows(batches: Iterable[pl.DataFrame]) -> tuple[pl.Schema, Iterator[_Row]]:
    batches = iter(batches)
    first_batch = next(batches)
    return first_batch.schema, (row for batch in chain([first_batch], batches) for row in batch.iter_rows(named=True))


def _format_card(row: _Row, width: int) -> Iterator[str]:
    def wrap_text(text: str, prefix: str = "") -> list[str]:
        return textwrap.wrap(text, width, initial_indent=prefix, subsequent_indent=" " * len(prefix))

    title = get_title(row, list_title_columns(list(row)), 1)
    yield from wrap_text(title)
    for warning in list_warnings(row):
        yield from wrap_text(warning, "! ")
    yield from wrap_text(row.get("note") or "", "Note: ")
    quantities = [
        quantity
        for quantity in list_quantities(list(row))
        if row[quantity.column] not in (None, title) and not quantity.column.startswith("in_domain_")
    ]
    label_width = min(max((len(quantity.label) for quantity in quantities), default=0), _MAX_LABEL_WIDTH, width // 2)
    for topic, members in groupby(quantities, lambda quantity: quantity.topic):
        yield from ("", topic)
        for quantity in members:
            yield from wrap_text(
                quantity.format_with_unit(row), f"  {_truncate_text(quantity.label, label_width):<{label_width}}  "
            )
    if effects := row.get("group_effects"):
        yield ""
        yield from wrap_text(f"Effect of each group on {row['explained_column']}")
        for effect in sorted(effects, key=lambda effect: -abs(effect["effect"]))[:_MAX_GROUP_COUNT]:
            yield from wrap_text(format_group(effect), f"  {effect['effect']:+9.3g}  ")
    if row.get("homo_by_atom"):
        yield ""
        yield from wrap_text("To see the orbitals and groups on the structure, add --out page.html.")


def _format_compact_table(
    schema: pl.Schema, first_rows: list[_Row], later_rows: Iterator[_Row], width: int
) -> Iterator[str]:
    title_columns = list_title_columns(schema.names())
    # A marker is reserved in any table with a status: a later row can fail even if none of the first does.
    marker_width = 1 if "status" in schema or "in_domain" in schema else 0
    titles = [get_title(row, title_columns, number) for number, row in enumerate(first_rows, 1)]
    title_header = title_columns[0] if title_columns else ""
    full_title_width = max(map(len, [title_header, *titles]))
    title_width = min(full_title_width, _MAX_TITLE_WIDTH, width // 3)
    candidates = [quantity for quantity in list_quantities(schema.names()) if quantity.column not in title_columns]
    free_width = width - title_width - marker_width - len(_GAP)
    widths = _select_columns(candidates, first_rows, free_width)
    title_width = min(full_title_width, title_width + free_width - sum(widths.values()) - len(_GAP) * len(widths))

    def format_line(marker: str, title: str, cells: Sequence[str]) -> str:
        prefix = f"{marker:<1} " if marker_width else ""
        texts = [_truncate_text(title, title_width), *cells]
        is_numeric = [False, *(schema[quantity.column].is_numeric() for quantity in widths)]
        return _truncate_text(prefix + _align_cells(texts, [title_width, *widths.values()], is_numeric), width)

    yield format_line("", title_header, [quantity.column for quantity in widths])
    yield format_line("", "─" * title_width, ["─" * column_width for column_width in widths.values()])
    markers = set()
    for number, row in enumerate(chain(first_rows, later_rows), 1):
        title = get_title(row, title_columns, number)
        if row.get("status") not in (None, "ok"):
            markers.add("× failed")
            yield _truncate_text(f"× {_truncate_text(title, title_width):<{title_width}}{_GAP}{row['status']}", width)
            continue
        marker, meaning = (
            ("!", "out of domain") if list_warnings(row) else ("*", "has a note") if row.get("note") else ("", "")
        )
        markers.add(f"{marker} {meaning}".strip())
        yield format_line(marker, title, [_format_compact_cell(quantity, row) for quantity in widths])
    legend = [f"{marker}." for marker in sorted(markers) if marker]
    if len(widths) < len(candidates) or title_width < full_title_width or len(schema) > len(widths) + 1:
        legend.append("For the complete table, use --out or a pipe.")
    yield from textwrap.wrap(" ".join(legend), width)


def _select_columns(candidates: list[Quantity], rows: list[_Row], free_width: int) -> dict[Quantity, int]:
    """Return the width of each column that fits. The first two of each topic are chosen before the third of any."""
    ranks = {
        quantity: (topic == OTHER_TOPIC, index // 2)
        for topic, members in groupby(candidates, lambda quantity: quantity.topic)
        for index, quantity in enumerate(members)
    }
    widths = {}
    for quantity in sorted(candidates, key=ranks.__getitem__):
        cell_width = max((len(_format_compact_cell(quantity, row)) for row in rows), default=0)
        column_width = max(len(quantity.column), cell_width)
        if cell_width and column_width + len(_GAP) <= free_width:
            widths[quantity] = column_width
            free_width -= column_width + len(_GAP)
    return {quantity: widths[quantity] for quantity in candidates if quantity in widths}


def _format_compact_cell(quantity: Quantity, row: _Row) -> str:
    value = row[quantity.column]
    if quantity.has_interval and isinstance(value, float) and (quantity.unit or abs(value) >= 0.1):
        return f"{value:z.0f}" if abs(value) >= 100 or quantity.unit == "nm" else f"{value:z.2f}"
    return format_cell(value)


def _align_cells(cells: Sequence[str], widths: Sequence[int], is_numeric: Sequence[bool]) -> str:
    columns = zip(cells, widths, is_numeric, strict=True)
    return _GAP.join(cell.rjust(width) if is_right else cell.ljust(width) for cell, width, is_right in columns).rstrip()


def _truncate_text(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: max(width - 1, 0)]}…"
