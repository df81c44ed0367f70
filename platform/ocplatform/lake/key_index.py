"""An in-memory index of a table's keys, so that a commit can drop duplicates without reading the table again."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from ocnet.arrays import IntArray
from ocnet.hash_set import HashSet
from ocplatform.lake.schema import Table
from ocplatform.lake.store import Lake

_READ_BATCH_SIZE = 1 << 18


class KeyIndex:
    """The 64-bit hash of each key of `table` in `lake`. Each data file is read once."""

    def __init__(self, lake: Lake, table: Table) -> None:
        self._lake = lake
        self._table = table
        self._indexed_files: set[str] = set()
        self._hashes = HashSet()

    def filter_new_rows(self, delta_table: DeltaTable, rows: pa.Table) -> pa.Table:
        """Return the first of `rows` for each key that `delta_table` lacks. A null in a key raises `TypeError`."""
        if any(rows[name].null_count for name in self._table.key):
            raise TypeError(f"a row of {self._table.name} has a null in its key {self._table.key}")
        self._index_new_files(delta_table)
        indices = self._hashes.find_new_indices(self._hash_keys(rows))
        return rows if len(indices) == len(rows) else rows.take(indices)

    def _index_new_files(self, delta_table: DeltaTable) -> None:
        files = set(self._lake.list_data_files(self._table.name, delta_table))
        if not self._indexed_files <= files:  # The table was compacted, or rows were deleted or updated.
            self._indexed_files, self._hashes = set(), HashSet()
        for path in files - self._indexed_files:
            with pq.ParquetFile(path, filesystem=self._lake.filesystem) as file:
                for batch in file.iter_batches(_READ_BATCH_SIZE, columns=list(self._table.key)):
                    self._hashes.add(self._hash_keys(batch))
            self._indexed_files.add(path)

    def _hash_keys(self, rows: pa.Table | pa.RecordBatch) -> IntArray:
        return pl.DataFrame(rows.select(self._table.key)).hash_rows().to_numpy()
