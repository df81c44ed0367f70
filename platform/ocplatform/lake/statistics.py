"""Table sizes and column descriptions, without reading any rows."""

import polars as pl

from ocplatform.lake.catalog import get_declared_tables, get_table
from ocplatform.lake.store import Lake


def get_table_sizes(lake: Lake) -> pl.DataFrame:
    """Return the row count, version and size of each existing table of `lake`, from the Delta logs."""
    sizes = []
    for name, table in get_declared_tables().items():
        if delta_table := lake.load_table(name):
            files = pl.DataFrame(delta_table.get_add_actions(flatten=True))
            size_mb = round(float(files["size_bytes"].sum()) / 1e6, 2)
            sizes.append((name, files["num_records"].sum(), delta_table.version(), size_mb, table.row_description))
    return pl.DataFrame(sizes, ["table", "rows", "version", "size_mb", "one row for each"], orient="row")


def describe_columns(name: str) -> pl.DataFrame:
    """Return the type, unit and description of each column of the table `name`. Raises `InputError` if unknown."""
    table = get_table(name)
    types = pl.DataFrame(table.schema.empty_table()).schema
    rows = [(column.name, str(types[column.name]), column.unit, column.description) for column in table.columns]
    return pl.DataFrame(rows, ["column", "type", "unit", "meaning"], orient="row")
