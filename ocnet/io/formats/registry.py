"""The reader for each file suffix, except for Parquet, which is read as a typed frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ocnet.errors import InputError
from ocnet.io.entry import Record
from ocnet.io.formats.gaussian import read_gaussian_records
from ocnet.io.formats.mol2 import read_mol2_records
from ocnet.io.formats.pdb import read_pdb_records
from ocnet.io.formats.sdf import read_sdf_records
from ocnet.io.formats.smiles import read_smiles_records
from ocnet.io.formats.tabular import detect_delimiter, read_delimited_records, read_tabular_records
from ocnet.io.formats.unimol_lmdb import read_lmdb_records
from ocnet.io.formats.workbook import read_workbook_rows
from ocnet.io.formats.xyz import read_xyz_records
from ocnet.io.numbers import DecimalMark

_STRUCTURE_READERS = {
    suffix: read_records
    for suffixes, read_records in {
        (".sdf", ".sd", ".mol"): read_sdf_records,
        (".xyz", ".extxyz"): read_xyz_records,
        (".gjf", ".com", ".gau"): read_gaussian_records,
        (".mol2",): read_mol2_records,
        (".pdb", ".ent"): read_pdb_records,
        (".lmdb",): read_lmdb_records,
    }.items()
    for suffix in suffixes
}
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
_SMILES_SUFFIXES = (".smi", ".smiles", ".cxsmiles")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*_DELIMITED_SUFFIXES, *_WORKBOOK_SUFFIXES, *_SMILES_SUFFIXES, *_STRUCTURE_READERS)


@dataclass(frozen=True)
class RecordSource:
    """A file that can be read repeatedly.

    Attributes:
        iter_records: Yields the records from the start.
        default_decimal_mark: The mark that the format suggests, for a file whose numbers show none.
        is_typed: Whether the file stores numbers as numbers, so that their text has no locale.
    """

    iter_records: Callable[[], Iterator[Record]]
    default_decimal_mark: DecimalMark | None = None
    is_typed: bool = False


def open_record_source(path: Path, smiles_column: str | None) -> RecordSource:
    """Return the reader for the suffix of `path`. `smiles_column` applies to tables.

    Raises:
        InputError: The suffix is unknown, or the file is unreadable.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _STRUCTURE_READERS:
        return RecordSource(partial(_STRUCTURE_READERS[suffix], path))
    if suffix in _WORKBOOK_SUFFIXES:
        rows = read_workbook_rows(path, smiles_column)
        return RecordSource(partial(read_tabular_records, path.name, rows, smiles_column), is_typed=True)
    if suffix not in (*_DELIMITED_SUFFIXES, *_SMILES_SUFFIXES, ""):
        raise InputError(f"The suffix of {path.name} must be one of .parquet, {', '.join(SUFFIXES)}.")
    delimiter = detect_delimiter(path, smiles_column, is_smiles_file=suffix in _SMILES_SUFFIXES)
    if delimiter is None:
        return RecordSource(partial(read_smiles_records, path))
    # Spreadsheets write semicolons in the locales that have a decimal comma.
    return RecordSource(
        partial(read_delimited_records, path, delimiter, smiles_column), "," if delimiter == ";" else None
    )
