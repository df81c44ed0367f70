"""Parquet files, whose columns keep their types."""

from pathlib import Path

import polars as pl
import pyarrow
import pyarrow.parquet

from ocnet.errors import InputError
from ocnet.io.formats.limits import MAX_CELL_LENGTH, MAX_COLUMN_COUNT

# A chunk that compresses better than this is dominated by oversized cells.
_MAX_COMPRESSION_RATIO, _MIN_SUSPECT_BYTES = 200, 128 << 20


def scan_parquet(path: Path) -> pl.LazyFrame:
    """Return a lazy frame over `path`, after checking the size limits.

    Raises:
        InputError: The file is damaged or over a limit.
    """
    cell_error = InputError(f"{path.name} has a cell over the limit of {MAX_CELL_LENGTH:,} characters.")
    try:
        metadata = pyarrow.parquet.read_metadata(path)
        if metadata.num_columns > MAX_COLUMN_COUNT:
            raise InputError(f"{path.name} is over the limit of {MAX_COLUMN_COUNT:,} columns.")
        for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(row_group.column, range(row_group.num_columns)):
                limit = max(_MIN_SUSPECT_BYTES, _MAX_COMPRESSION_RATIO * chunk.total_compressed_size)
                if chunk.total_uncompressed_size > max(limit, 1024 * chunk.num_values):
                    raise cell_error
        frame = pl.scan_parquet(path, glob=False)
        lengths = frame.select(pl.col(pl.String).str.len_chars().max()).collect(engine="streaming")
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        pyarrow.ArrowException,
        OSError,
        UnicodeError,
    ) as error:
        raise InputError(f"{path.name} is not a readable Parquet file: {error}") from None
    if any((column[0] or 0) > MAX_CELL_LENGTH for column in lengths):
        raise cell_error
    return frame
