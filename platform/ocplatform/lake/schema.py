"""Table declarations. The descriptions and units of the columns are stored in the Delta schema."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

STRING = pa.string()
INT64 = pa.int64()
FLOAT64 = pa.float64()
BOOLEAN = pa.bool_()
TIMESTAMP = pa.timestamp("us", "UTC")
STRING_LIST = pa.list_(pa.field("element", pa.string()))
INT8_LIST = pa.list_(pa.field("element", pa.int8()))
INT16_LIST = pa.list_(pa.field("element", pa.int16()))
INT32_LIST = pa.list_(pa.field("element", pa.int32()))
FLOAT32_LIST = pa.list_(pa.field("element", pa.float32()))

# An extra column of uncommitted rows, with the id of the unit of work that produced each row.
UNIT_ID_COLUMN = "_unit_id"
# Field metadata of a column that was added to an existing table. Older Parquet files lack the column.
ADDED_COLUMN_KEY = b"added"
# SQL predicate that excludes the rows of a superseded algorithm version, whose method is like `v1:gfn2-xtb`.
CURRENT_METHOD_SQL = r"NOT regexp_matches(coalesce(method, ''), '^v\d+:')"

_UNITS_BY_SUFFIX = {"ev": "eV", "mev": "meV", "nm": "nm", "angstrom": "Å", "debye": "D", "e": "e"}

Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A nullable column of a table."""

    name: str
    type: pa.DataType
    description: str
    unit: str = ""


@dataclass(frozen=True)
class Table:
    """A Delta table. `key` is unique: a commit drops each row whose key the table already has."""

    name: str
    row_description: str = field(compare=False)
    key: tuple[str, ...] = field(compare=False)
    columns: Sequence[Column] = field(compare=False, repr=False)

    @cached_property
    def schema(self) -> pa.Schema:
        """The Arrow schema."""
        return pa.schema(
            # Spark and other catalogs display the metadata entry "comment".
            pa.field(column.name, column.type, metadata={"comment": column.description, "unit": column.unit})
            for column in self.columns
        )

    def to_arrow(self, rows: Sequence[Row] | pa.Table) -> pa.Table:
        """Convert `rows` to this table's schema. Omitted columns are null; an undeclared one raises `TypeError`."""
        names = set(rows.column_names) if isinstance(rows, pa.Table) else set().union(*rows)
        if undeclared := names - set(self.schema.names):
            raise TypeError(f"the table {self.name} has no column {', '.join(sorted(undeclared))}")
        if isinstance(rows, pa.Table):
            return cast_to_schema(rows, self.schema)
        return pa.Table.from_pylist(rows, self.schema)


Rows = Mapping[Table, Sequence[Row]]


def cast_to_schema(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `rows` with the columns and types of `schema`, filling missing columns with nulls."""
    names = set(rows.column_names)
    columns = [rows[name] if name in names else pa.nulls(len(rows)) for name in schema.names]
    return pa.table(columns, names=schema.names).cast(schema)


def compute_stable_id(*parts: object) -> str:
    """Hash the JSON-serializable `parts` to 24 hexadecimal digits that are the same on every machine."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=12).hexdigest()


def quote_literal(text: str) -> str:
    """Quote `text` as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def get_column_unit(column_name: str) -> str:
    """Return the unit that the suffix of `column_name` denotes, or an empty string."""
    return _UNITS_BY_SUFFIX.get(column_name.rpartition("_")[2], "")
