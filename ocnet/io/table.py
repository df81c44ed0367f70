"""Any source of molecules, as a table that is read in batches."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import polars as pl
from rdkit import Chem

from ocnet.errors import InputError
from ocnet.io.columns import find_matching_columns, format_column_names, normalize_column_name, select_structure_columns
from ocnet.io.declarations import classify_field
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.limits import MAX_CELL_LENGTH, MAX_COLUMN_COUNT
from ocnet.io.formats.registry import SUFFIXES, open_record_source
from ocnet.io.formats.tabular import build_structure_entry
from ocnet.io.numbers import DecimalMark, find_decimal_marks, has_ambiguous_marks, normalize_numbers, parse_texts

type Source = str | Path | Chem.Mol | Iterable[str | Chem.Mol] | pl.DataFrame
"""A file; a SMILES, a material's name or an RDKit molecule, or a list of those; or a frame with a SMILES column."""

# In a SMILES, a dot starts another molecule and never a lowercase word.
_FILE_NAME = re.compile(rf"\.([a-z]{{2}}[a-z0-9]*|(?i:{'|'.join(suffix[1:] for suffix in SUFFIXES)}|parquet|gz))$")
_SCAN_BATCH_SIZE = 16_384
_MAX_BATCH_LENGTH = 64_000_000  # characters
# A table is stored densely, so a mostly empty one needs far more memory than its file suggests.
_MAX_SPARSE_CELL_COUNT, _MIN_FILLED_FRACTION = 10_000_000, 0.01

type _DecimalMarks = Mapping[str, tuple[set[DecimalMark], set[DecimalMark]]]


@dataclass(frozen=True)
class InputBatch:
    """Consecutive rows of an `InputTable`.

    Attributes:
        columns: The user's columns. They are strings unless the source has types.
        entries: The structure of each row.
        get_decimal_marks: Returns, for each column, its decimal marks and those of the whole source.
    """

    columns: pl.DataFrame
    entries: list[Entry]
    get_decimal_marks: Callable[[], _DecimalMarks] = dict

    def take(self, indices: Sequence[int]) -> Self:
        """Return the rows at `indices`."""
        return replace(self, columns=self.columns[list(indices)], entries=[self.entries[index] for index in indices])

    def get_entries(self, column: str) -> list[Entry]:
        """Return the structures in the SMILES column `column`: a further component, such as an acceptor or a host.

        For `acceptor_smiles` or `acceptor`, the column `acceptor_is_polymer` marks capped repeat units.
        """
        entries = [build_structure_entry([text]) for text in parse_texts(self.columns.get_column(column))]
        return _apply_polymer_flags(entries, self.columns, column)

    def get_number_cells(self, column: str) -> pl.Series:
        """Return `column` for `parse_numbers`, with cells such as `3,780` resolved by the source's convention."""
        cells = self.columns.get_column(column)
        if has_ambiguous_marks(cells) and (marks := self.get_decimal_marks().get(column)):
            return normalize_numbers(cells, *marks)
        return cells


@dataclass(frozen=True)
class InputTable:
    """A validated source of molecules.

    Attributes:
        name: The source's name in messages.
        row_count: The number of rows, which is at least 1.
        columns: The names of the user's columns.
        iter_batches: Yields batches of at most the given number of rows.
        component_columns: The SMILES columns, if `read_table` was given several.
    """

    name: str
    row_count: int
    columns: list[str]
    iter_batches: Callable[[int], Iterator[InputBatch]]
    component_columns: tuple[str, ...] = ()

    def read_all(self) -> InputBatch:
        """Return all rows as one batch."""
        batches = list(self.iter_batches(self.row_count))
        entries = [entry for batch in batches for entry in batch.entries]
        return replace(batches[0], columns=pl.concat(batch.columns for batch in batches), entries=entries)

    def find_column(self, name: str) -> str | None:
        """Return the column that `find_matching_columns` gives for `name`, or None. Several are an `InputError`."""
        matches = find_matching_columns(name, self.columns)
        if len(matches) > 1:
            names = format_column_names(matches)
            raise InputError(f"{self.name} has several columns like {name!r} ({names}). Rename or drop one.")
        return matches[0] if matches else None

    def require_column(self, name: str) -> str:
        """Return `find_column(name)`, or raise `InputError` if there is no such column."""
        if column := self.find_column(name):
            return column
        raise InputError(f"{self.name} has no column {name!r} (found: {format_column_names(self.columns)}).")


def read_table(source: Source, smiles_column: str | Sequence[str] | None = None) -> InputTable:
    """Open `source` and validate all of it, so that a bad file is rejected before any work starts.

    Args:
        source: A string is a file if it exists or ends in a file suffix, and otherwise a SMILES or a name.
        smiles_column: The SMILES column of a table. Default: detected from the header. With several, each is a named
            component: the first gives `InputBatch.entries`, and `InputBatch.get_entries` reads the others.

    Raises:
        InputError: `source` is missing, unreadable, empty or over a limit, or has no unique SMILES column.
    """
    names = [smiles_column] if isinstance(smiles_column, str) else list(smiles_column or ())
    table = _open_source(source, names[0] if names else None)
    if not table.row_count:
        raise InputError(f"{table.name} has no rows.")
    if len(names) < 2:
        return table
    columns = tuple(map(table.require_column, names))
    if len(set(columns)) < len(columns):
        raise InputError(f"`smiles_column` must name distinct columns; got {format_column_names(names)}.")

    def iter_batches(batch_size: int) -> Iterator[InputBatch]:
        for batch in table.iter_batches(batch_size):
            yield replace(batch, entries=_apply_polymer_flags(batch.entries, batch.columns, columns[0]))

    return replace(table, component_columns=columns, iter_batches=iter_batches)


def _apply_polymer_flags(entries: list[Entry], columns: pl.DataFrame, smiles_column: str) -> list[Entry]:
    component = normalize_column_name(smiles_column).removesuffix("_smiles").removeprefix("smiles_")
    for name in find_matching_columns(f"{component}_is_polymer", columns.columns):
        flags = columns.get_column(name)
        return [entry.with_declarations({"is_polymer": flag}) for entry, flag in zip(entries, flags, strict=True)]
    return entries


def _open_source(source: Source, smiles_column: str | None) -> InputTable:
    # `Path.exists` raises for a SMILES that is longer than a file name can be.
    if isinstance(source, str) and not os.path.exists(source) and not _FILE_NAME.search(source):  # noqa: PTH110
        source = [source]
    if isinstance(source, Chem.Mol):
        source = [source]
    if isinstance(source, str | Path):
        table = _open_file(Path(source).absolute(), smiles_column)
    elif isinstance(source, pl.DataFrame):
        table = _open_frame("the table", source.lazy(), smiles_column)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes) and not hasattr(source, "columns"):
        table = _open_list(list(source))
    else:
        type_name = f"{type(source).__module__}.{type(source).__name__}"
        raise InputError(
            f"`source` must be a path, a structure, a list of structures or a polars frame; got {type_name}."
        )
    return table


def _open_file(path: Path, smiles_column: str | None) -> InputTable:
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"There is no file {path}.")
    if not path.is_file() and path.suffix.lower() != ".lmdb":
        raise InputError(f"{path} is {'a directory' if path.is_dir() else 'not a regular file'}. Give a file.")
    if path.suffix.lower() in (".parquet", ".pq"):
        from ocnet.io.formats.parquet import scan_parquet  # Imported lazily: only Parquet needs PyArrow.

        return _open_frame(path.name, scan_parquet(path), smiles_column)
    source = open_record_source(path, smiles_column)
    row_count, columns = _scan_records(path.name, source.iter_records())
    declared_columns = list(filter(classify_field, columns))

    def iter_batches(batch_size: int) -> Iterator[InputBatch]:
        for records in _iter_record_chunks(source.iter_records(), batch_size):
            values = {column: [cells.get(column) for cells, _ in records] for column in columns}
            entries = [
                entry.with_declarations({name: cells.get(name) for name in declared_columns})
                if declared_columns and entry.atoms is None  # The reader of a frame has applied its own fields.
                else entry
                for cells, entry in records
            ]
            yield InputBatch(pl.DataFrame(values, dict.fromkeys(columns, pl.String)), entries, get_decimal_marks)

    get_decimal_marks = cache(partial(_scan_decimal_marks, iter_batches, source.default_decimal_mark, source.is_typed))
    return InputTable(path.name, row_count, columns, iter_batches)


def _scan_records(name: str, records: Iterable[Record]) -> tuple[int, list[str]]:
    """Return the row count and the column names of `records`, after checking the limits."""
    row_count = filled_count = 0
    columns: dict[str, str | None] = {}
    for row_count, (cells, _) in enumerate(records, 1):
        columns |= cells
        lengths = list(map(len, filter(None, cells.values())))
        filled_count += len(lengths)
        if max(lengths, default=0) > MAX_CELL_LENGTH or max(map(len, cells), default=0) > MAX_CELL_LENGTH:
            raise InputError(f"{name}, row {row_count}: a cell is over the limit of {MAX_CELL_LENGTH:,} characters.")
        if len(columns) > MAX_COLUMN_COUNT:
            raise InputError(f"{name} is over the limit of {MAX_COLUMN_COUNT:,} columns.")
        if row_count * len(columns) > max(_MAX_SPARSE_CELL_COUNT, filled_count / _MIN_FILLED_FRACTION):
            raise InputError(
                f"{name} has {len(columns):,} columns, and over {1 - _MIN_FILLED_FRACTION:.0%} of its first "
                f"{row_count:,} rows' cells are empty. Remove the unused columns."
            )
    return row_count, list(columns)


def _iter_record_chunks(records: Iterable[Record], max_row_count: int) -> Iterator[list[Record]]:
    chunk, length = [], 0
    for cells, entry in records:
        chunk.append((cells, entry))
        length += sum(map(len, filter(None, cells.values()))) + len(entry.molblock) + 32 * len(entry.atoms or ())
        if len(chunk) >= max_row_count or length > _MAX_BATCH_LENGTH:
            yield chunk
            chunk, length = [], 0
    if chunk:
        yield chunk


def _open_list(items: list[object]) -> InputTable:
    """An RDKit molecule with a 3D conformer keeps its geometry."""
    texts: list[str | None] = []
    entries = []
    for item in items:
        if isinstance(item, Chem.Mol):
            texts.append(Chem.MolToSmiles(Chem.RemoveHs(item, sanitize=False)))
            is_3d = item.GetNumConformers() > 0 and item.GetConformer().Is3D()
            needs_molblock = is_3d or len(Chem.GetMolSubstanceGroups(item)) > 0
        else:
            texts.append(None if item is None else str(item))
            needs_molblock = False
        molblock = Chem.MolToV3KMolBlock(item) if needs_molblock else ""
        entries.append(Entry(molblock=molblock) if molblock else build_structure_entry(texts[-1:]))
    rows = InputBatch(pl.DataFrame({"smiles": texts}, {"smiles": pl.String}), entries)

    def iter_batches(batch_size: int) -> Iterator[InputBatch]:
        return (rows.take(range(len(items))[start : start + batch_size]) for start in range(0, len(items), batch_size))

    return InputTable("the list", len(items), ["smiles"], iter_batches)


def _open_frame(name: str, frame: pl.LazyFrame, smiles_column: str | None) -> InputTable:
    schema = frame.collect_schema()
    structure_columns = select_structure_columns(name, schema.names(), smiles_column)
    for column in structure_columns:
        if schema[column] not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
            raise InputError(f"The column {column!r} of {name} must hold text; got {schema[column]}.")
    declared_columns = list(filter(classify_field, schema))

    def iter_batches(batch_size: int) -> Iterator[InputBatch]:
        try:
            for batch in frame.collect_batches(chunk_size=batch_size):
                structures = zip(*(batch.get_column(column).to_list() for column in structure_columns), strict=True)
                entries = list(map(build_structure_entry, structures))
                if declared_columns:
                    fields = pl.DataFrame(list(map(batch.get_column, declared_columns))).iter_rows(named=True)
                    entries = list(map(Entry.with_declarations, entries, fields, strict=True))
                yield InputBatch(batch, entries, get_decimal_marks)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{name} cannot be read: {error}") from None

    get_decimal_marks = cache(partial(_scan_decimal_marks, iter_batches, None, False))
    return InputTable(name, frame.select(pl.len()).collect().item(), schema.names(), iter_batches)


def _scan_decimal_marks(
    iter_batches: Callable[[int], Iterator[InputBatch]], default_mark: DecimalMark | None, is_typed: bool
) -> _DecimalMarks:
    column_marks: dict[str, set[DecimalMark]] = defaultdict(set)
    has_points = False
    for batch in iter_batches(_SCAN_BATCH_SIZE):
        for column in batch.columns:
            if column.dtype == pl.String:
                column_marks[column.name] |= find_decimal_marks(column)
                has_points |= column.str.contains(r"^\s*[+-]?[0-9]+\.[0-9]+\s*$").any()
    # A workbook's numeric cells always have a point, whatever the convention of its text cells.
    file_marks: set[DecimalMark] = set() if is_typed else set().union(*column_marks.values())
    if default_mark and not file_marks and not has_points:
        file_marks = {default_mark}
    return {name: (marks, file_marks) for name, marks in column_marks.items()}
