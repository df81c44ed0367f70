"""The only code that writes rows. A commit's rows appear in all of its tables exactly once, despite crashes and races.

Delta has no transaction across tables, so the ledger decides each commit:

1. The rows are written to pending files under a new commit number.
2. The ledger takes that number as its transaction version. This is a compare-and-swap: of two racing writers one
   fails, drops the rows that the other wrote, and retries.
3. Each table takes its pending rows and the same number. If the writer crashes, the next writer completes this step.
"""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import (
    ColumnProperties,
    CommitProperties,
    DeltaTable,
    Schema,
    Transaction,
    WriterProperties,
    write_deltalake,
)
from deltalake.exceptions import CommitFailedError, DeltaError

from ocnet.errors import InputError
from ocplatform.lake.catalog import get_table
from ocplatform.lake.key_index import KeyIndex
from ocplatform.lake.retry import retry_on_storage_error
from ocplatform.lake.schema import ADDED_COLUMN_KEY, UNIT_ID_COLUMN, Row, Table, cast_to_schema, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import PENDING_DIRECTORY, Lake
from ocplatform.lake.tables.bookkeeping import FAILURES, LEDGER, PINS

WRITER_PROPERTIES = WriterProperties(
    compression="ZSTD",
    compression_level=1,
    # Dictionary encoding of ids and coordinates is most of the cost of a write, and saves no space.
    default_column_properties=ColumnProperties(dictionary_enabled=False, statistics_enabled="CHUNK"),
)
_APPLICATION_ID = "ocnet"
_REPLACED_UNITS_KEY = b"replaced_units"
_MOVE_BATCH_SIZE = 2048


class LakeWriter:
    """Commits to `lake`. Reuse one instance: it caches the keys that it has read."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._delta_tables: dict[Table, DeltaTable] = {}
        self._key_indices: dict[Table, KeyIndex] = {}
        self._is_format_current = False

    def add(self, rows: Mapping[Table, Sequence[Row] | pa.Table]) -> dict[str, int]:
        """Convert `rows` to their tables' schemas and commit them. Returns the number of new rows by table name."""
        return self.commit({table: table.to_arrow(table_rows) for table, table_rows in rows.items()})

    def pin(self, versions: Mapping[str, int]) -> None:
        """Protect the table `versions`, given by table name, from vacuuming."""
        self.add({PINS: [{"table_name": name, "version": version} for name, version in versions.items()]})

    def commit(self, rows: Mapping[Table, pa.Table]) -> dict[str, int]:
        """Commit `rows`, which have their tables' schemas, and return the number of new rows by table name.

        A row with a `UNIT_ID_COLUMN` is committed only if the ledger row of its unit is new.
        """
        return retry_on_storage_error(self.lake, lambda: self._commit(rows))

    def delete(self, table: Table, predicate: str) -> None:
        """Delete the rows of `table` that match the SQL `predicate`. Earlier versions of the table keep them."""
        while delta_table := self._load_if_matching(table, predicate):
            with suppress(CommitFailedError):
                delta_table.delete(predicate, WRITER_PROPERTIES)

    def move(self, source: Table, target: Table, predicate: str) -> None:
        """Move the rows that match the SQL `predicate` from `source` to `target`, which has the same columns.

        Rows are copied before they are deleted, so repeating an interrupted call completes it.
        """
        while delta_table := self._load_if_matching(source, predicate):
            with SqlSession(self.lake, {source.name: delta_table.version()}) as session:
                for batch in session.iter_batches(f"FROM {source.name} WHERE {predicate}", _MOVE_BATCH_SIZE):
                    self.add({target: pa.table(batch)})
            with suppress(CommitFailedError):
                delta_table.delete(predicate, WRITER_PROPERTIES)

    def rename_method(self, table: Table, old: str, new: str, is_needed: Callable[[], bool]) -> None:
        """Change `method` from `old` to `new` in `table`, while `is_needed` returns true.

        `is_needed` is called after the table's version is read, so rows that are committed later are never renamed.
        """
        predicate = f"method = {quote_literal(old)}"
        while (delta_table := self._load_if_matching(table, predicate)) and is_needed():
            with suppress(CommitFailedError):
                delta_table.update({"method": quote_literal(new)}, None, predicate, WRITER_PROPERTIES)

    def recover_pending_commit(self) -> int:
        """Complete the last commit, if its writer has not, and return its number."""
        number = self.open_table(LEDGER).transaction_version(_APPLICATION_ID) or 0
        self._apply_pending_files(number)
        return number

    def open_table(self, table: Table) -> DeltaTable:
        """Return the latest version of `table`, after creating it or adding its missing columns if necessary.

        Raises:
            InputError: A stored column does not have the declared type.
        """
        if table in self._delta_tables:
            self._delta_tables[table].update_incremental()
        else:
            delta_table = self.lake.load_table(table.name) or self._create_table(table)
            self._migrate_schema(table, delta_table)
            self._delta_tables[table] = delta_table
        return self._delta_tables[table]

    def _load_if_matching(self, table: Table, predicate: str) -> DeltaTable | None:
        """Return a private snapshot of `table` to modify, or None if no row matches `predicate`."""
        with SqlSession(self.lake) as session:
            if session.query(f"SELECT 1 FROM {table.name} WHERE {predicate} LIMIT 1").is_empty():
                return None
            self._upgrade_format()
            return self.lake.load_table(table.name, session.versions[table.name])

    def _upgrade_format(self) -> None:
        if not self._is_format_current:
            self.lake.upgrade_format()
            self._is_format_current = True

    def _commit(self, rows: Mapping[Table, pa.Table]) -> dict[str, int]:
        failed_number = None
        while True:
            # The random increment separates the pending files of racing writers.
            number = self.recover_pending_commit() + 1 + secrets.randbelow(1 << 32)
            if failed_number:
                self._discard_pending_files(failed_number)
            new_rows = self._select_new_rows(rows)
            if not any(map(len, new_rows.values())):
                return {}
            self._upgrade_format()
            self._write_pending_files(number, new_rows)
            try:
                self._append(self._delta_tables[LEDGER], new_rows[LEDGER], number)
            except CommitFailedError:
                # The commit may have succeeded with its response lost, so discard its files only after recovery.
                failed_number = number
                continue
            self._apply_pending_files(number, new_rows)
            return {table.name: len(table_rows) for table, table_rows in new_rows.items() if len(table_rows)}

    def _select_new_rows(self, rows: Mapping[Table, pa.Table]) -> dict[Table, pa.Table]:
        # The ledger stays at the version that `recover_pending_commit` read, which the compare-and-swap compares.
        units = self._filter_new_rows(LEDGER, self._delta_tables[LEDGER], rows.get(LEDGER, LEDGER.schema.empty_table()))
        retried_ids = units.filter(pc.greater(units["attempt"], 1))["unit_id"].to_pylist()
        new_rows = {LEDGER: units}
        for table, table_rows in rows.items():
            if UNIT_ID_COLUMN in table_rows.column_names:
                is_new = pc.is_in(table_rows[UNIT_ID_COLUMN], units["unit_id"])
                table_rows = table_rows if pc.all(is_new).as_py() else table_rows.filter(is_new)
                table_rows = table_rows.drop_columns(UNIT_ID_COLUMN)
            if table != LEDGER and len(table_rows):
                # This also checks the schema before the ledger accepts rows that the table would reject.
                delta_table = self.open_table(table)
                is_replacement = table == FAILURES and retried_ids
                new_rows[table] = (
                    table_rows if is_replacement else self._filter_new_rows(table, delta_table, table_rows)
                )
        if retried_ids:  # The new outcome of a retried unit replaces its old failure.
            failures = new_rows.get(FAILURES, FAILURES.schema.empty_table())
            replaced_ids = json.dumps(retried_ids + failures["unit_id"].to_pylist())
            new_rows[FAILURES] = failures.replace_schema_metadata({_REPLACED_UNITS_KEY: replaced_ids})
        return new_rows

    def _filter_new_rows(self, table: Table, delta_table: DeltaTable, rows: pa.Table) -> pa.Table:
        if not len(rows):
            return rows
        return self._key_indices.setdefault(table, KeyIndex(self.lake, table)).filter_new_rows(delta_table, rows)

    def _write_pending_files(self, number: int, rows: Mapping[Table, pa.Table]) -> None:
        for table, table_rows in rows.items():
            if table != LEDGER and (len(table_rows) or table_rows.schema.metadata):
                with (
                    self.lake.open_output(f"{PENDING_DIRECTORY}/{number}.{table.name}") as file,
                    pa.ipc.new_file(file, table_rows.schema) as arrow_file,
                ):
                    arrow_file.write_table(table_rows)

    def _apply_pending_files(self, number: int, cached_rows: Mapping[Table, pa.Table] | None = None) -> None:
        for name in self._list_pending_tables(number):
            table = get_table(name)
            if cached_rows:
                rows = cached_rows[table]
            elif content := self.lake.read_file(f"{PENDING_DIRECTORY}/{number}.{name}"):
                rows = pa.ipc.open_file(content).read_all()
            else:
                continue  # Another writer has just applied the file.
            while ((delta_table := self.open_table(table)).transaction_version(_APPLICATION_ID) or 0) < number:
                with suppress(CommitFailedError):
                    self._append(delta_table, rows, number)
        self._discard_pending_files(number)

    def _list_pending_tables(self, number: int) -> list[str]:
        names = (file.base_name.partition(".") for file in self.lake.list_files(PENDING_DIRECTORY))
        return [table_name for prefix, _, table_name in names if prefix == str(number)]

    def _discard_pending_files(self, number: int) -> None:
        for name in self._list_pending_tables(number):
            self.lake.delete_file(f"{PENDING_DIRECTORY}/{number}.{name}")

    def _append(self, delta_table: DeltaTable, rows: pa.Table, number: int) -> None:
        options: dict = {"mode": "append"}
        if unit_ids := json.loads((rows.schema.metadata or {}).get(_REPLACED_UNITS_KEY, "[]")):
            options = {"mode": "overwrite", "predicate": f"unit_id IN ({', '.join(map(quote_literal, unit_ids))})"}
        # The rows may come from a release that declares fewer columns than the table has.
        rows = cast_to_schema(rows, pa.schema(delta_table.schema().to_arrow()))
        properties = CommitProperties(app_transactions=[Transaction(_APPLICATION_ID, number)])
        write_deltalake(delta_table, rows, writer_properties=WRITER_PROPERTIES, commit_properties=properties, **options)

    def _create_table(self, table: Table) -> DeltaTable:
        configuration = {
            "delta.enableExpiredLogCleanup": "false",  # Lineage needs old versions to stay readable.
            "delta.dataSkippingStatsColumns": ",".join(table.key),
        }
        try:
            return DeltaTable.create(
                self.lake.get_table_uri(table.name),
                table.schema,
                name=table.name,
                description=f"One row for each {table.row_description}.",
                configuration=configuration,
                storage_options=self.lake.storage_options,
            )
        except DeltaError:
            if concurrently_created := self.lake.load_table(table.name):
                return concurrently_created
            raise

    def _migrate_schema(self, table: Table, delta_table: DeltaTable) -> None:
        while missing_fields := _find_missing_fields(table, delta_table):
            self._upgrade_format()
            with suppress(CommitFailedError):
                delta_table.alter.add_columns(Schema.from_arrow(pa.schema(missing_fields)).fields)
            delta_table.update_incremental()


def _find_missing_fields(table: Table, delta_table: DeltaTable) -> list[pa.Field]:
    stored_types = {field.name: field.type for field in pa.schema(delta_table.schema().to_arrow())}
    for field in table.schema:
        if stored_types.get(field.name, field.type) != field.type:
            raise InputError(
                f"The column {table.name}.{field.name} has the type {stored_types[field.name]}; expected {field.type}. "
                "The table was not written by OCNet."
            )
    return [
        field.with_metadata(field.metadata | {ADDED_COLUMN_KEY: b"true"})
        for field in table.schema
        if field.name not in stored_types
    ]
