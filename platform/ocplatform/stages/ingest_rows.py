"""The units of `ingest`: one for each row of a file, with its measured values parsed and in standard units."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import polars as pl
import pyarrow as pa

from ocnet.io.columns import normalize_column_name
from ocnet.io.numbers import parse_numbers, parse_texts
from ocnet.io.table import InputTable
from ocnet.learn.measurements import find_measurement_column, get_property_name, parse_measurements

_BATCH_SIZE = 16_384
# An invalid cell such as `<0.01`, `~450` or `231 (sh)` still shows that its column holds measurements.
_ANNOTATED_NUMBER = r"^\s*[<>≤≥~≈]?\s*[+−-]?[0-9]+([.,][0-9]+)?(\s*[(±]|\s+\S{1,4}$|\s*$)"


def iter_file_rows(
    table: InputTable, text_columns: Mapping[str, str | None], properties: Sequence[str] | None
) -> Iterator[pa.Table]:
    """Yield the rows of `table` in batches.

    Args:
        table: The file.
        text_columns: For each text column of the result, the file's column, or None to leave it null.
        properties: The measured columns. Default: those of known properties or mostly of numbers.

    Yields:
        `position` (from 1), `text_columns`, `entry` (the pickled structure of each component), `fields` (all cells,
        as JSON), `values` (the measured values by property, as JSON) and `problems` (an error for each invalid value).
    """
    columns = _find_measured_columns(table) if properties is None else require_measured_columns(table, properties)
    measurements = _parse_measured_columns(table, columns)
    component_names = table.component_columns or ("smiles",)
    start = 0
    for batch in table.iter_batches(_BATCH_SIZE):
        row_count = len(batch.entries)
        entries = [batch.entries, *map(batch.get_entries, component_names[1:])]
        missing = pl.Series([None] * row_count, dtype=pl.String)
        texts = {
            name: parse_texts(batch.columns[column]) if column else missing for name, column in text_columns.items()
        }
        units = batch.columns.select(
            **texts,
            entry=pl.Series(
                [pickle.dumps(dict(zip(component_names, row, strict=True))) for row in zip(*entries, strict=True)]
            ),
            fields=pl.struct(pl.exclude(pl.Binary)).struct.json_encode(),
        )
        yield units.hstack(measurements.slice(start, row_count)).with_row_index("position", start + 1).to_arrow()
        start += row_count


def require_measured_columns(table: InputTable, properties: Sequence[str]) -> list[str]:
    """Return the column of `table` for each of `properties`, in any unit. Raises `InputError` if one is missing."""
    return list(
        dict.fromkeys(find_measurement_column(table, name) or table.require_column(name) for name in properties)
    )


def _find_measured_columns(table: InputTable) -> list[str]:
    margins = Counter[str]()  # Numbers minus other entries.
    for batch in table.iter_batches(_BATCH_SIZE):
        for name, dtype in batch.columns.schema.items():
            if dtype.is_numeric() or dtype == pl.String:
                cells = batch.get_number_cells(name)
                values, errors = parse_numbers(cells)
                annotated_count = (
                    cells.cast(pl.String).filter(errors.is_not_null()).str.contains(_ANNOTATED_NUMBER).sum()
                )
                margins[name] += values.count() + 2 * int(annotated_count) - errors.count()
    return [name for name in table.columns if get_property_name(name) or margins[name] > 0]


def _parse_measured_columns(table: InputTable, columns: Sequence[str]) -> pl.DataFrame:
    """Return `values` and `problems` for all rows. A column is parsed whole, since its values can decide its unit."""
    cells: dict[str, list[pl.Series]] = {column: [] for column in columns}
    for batch in table.iter_batches(_BATCH_SIZE) if columns else ():
        for column, parts in cells.items():
            parts.append(batch.get_number_cells(column))
    values, errors = {}, [pl.Series([None] * table.row_count, dtype=pl.String)]
    for column, name in _assign_property_names(columns).items():
        # A second column of a known property keeps its header as its name, and therefore its unit.
        parse = parse_measurements if get_property_name(column) in (name, None) else parse_numbers
        values[name], column_errors = parse(pl.concat(cells[column]))
        errors.append(column_errors)
    return pl.select(
        values=pl.DataFrame(values).to_struct().struct.json_encode() if values else pl.lit("{}"),
        problems=pl.concat_list(errors).list.drop_nulls(),
    )


def _assign_property_names(columns: Sequence[str]) -> dict[str, str]:
    """Return the standard name of each of `columns`. Of columns with the same one, all but one keep their headers."""
    names = {column: get_property_name(column) or normalize_column_name(column) for column in columns}
    counts = Counter(names.values())
    for column, name in names.items():
        is_first_of_property = get_property_name(column) and name not in columns and counts[name]
        if is_first_of_property:
            counts[name] = 0
        elif not name or counts[name] != 1:
            names[column] = column
    return names
