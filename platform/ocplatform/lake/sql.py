"""SQL over a lake's tables, in DuckDB, which bounds its memory by spilling large joins to disk."""

import glob
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, Self

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyarrow import fs

from ocnet.errors import InputError
from ocplatform.lake.catalog import format_table_names, get_declared_tables, get_table
from ocplatform.lake.dialect.summary import PROPERTY_NAMES_SQL, SUMMARY_TABLES, SUMMARY_VIEW, build_summary_sql
from ocplatform.lake.dialect.syntax import ParsedQuery
from ocplatform.lake.schema import ADDED_COLUMN_KEY

_MEMORY_LIMIT = "1GB"
# Each thread needs its own buffers within the limit, so the default of one for each core fails on a large machine.
_THREAD_COUNT = 2
_CHEMISTRY_FUNCTIONS = {"has_substructure", "similarity", "standard_smiles"}


class TableSource(Protocol):
    """The part of `Lake` that a session uses. This module cannot import `Lake`, whose `query` imports it."""

    @property
    def uri(self) -> str: ...
    @property
    def is_local(self) -> bool: ...
    @property
    def filesystem(self) -> fs.FileSystem: ...
    def load_table(self, name: str, version: int | None = None) -> DeltaTable | None: ...
    def get_versions(self, *names: str) -> dict[str, int]: ...
    def list_data_files(self, name: str, table: DeltaTable) -> list[str]: ...
    def list_files(self, directory: str) -> list[fs.FileInfo]: ...


class SqlSession[Source: TableSource = Any]:
    """Read-only queries that all see each table at one version. Use it as a context manager.

    Each method that takes `sql` expects one SELECT statement, and raises `InputError` if it is invalid.

    Args:
        lake: The lake whose tables the queries name.
        versions: The version of each table, by name. Any other table is fixed at its latest version when first used.
        allow_files: Whether queries may also read files. It must be false for SQL from a job file.
    """

    def __init__(self, lake: Source, versions: Mapping[str, int] | None = None, allow_files: bool = False) -> None:
        self.lake = lake
        self.versions = dict(versions or {})
        for name in self.versions:
            get_table(name)
        self._allow_files = allow_files
        self._defined_names: set[str] = set()
        self._has_chemistry_functions = False
        self._spill_directory = tempfile.TemporaryDirectory(prefix="ocnet-sql-")
        self.connection = duckdb.connect(
            config={
                "memory_limit": _MEMORY_LIMIT,
                "threads": _THREAD_COUNT,
                "temp_directory": self._spill_directory.name,
                "autoinstall_known_extensions": False,  # Installing an extension downloads code.
                "python_enable_replacements": False,
            }
        )
        self.connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        if not lake.is_local:
            from fsspec.implementations.arrow import ArrowFSWrapper  # Slow to import, and needed only for S3.

            self.connection.register_filesystem(ArrowFSWrapper(lake.filesystem, skip_instance_cache=True))

    def query(self, sql: str) -> pl.DataFrame:
        """Return the whole result of `sql`."""
        with self._translate_errors():
            return pl.DataFrame(self.build_relation(sql).to_arrow_table())

    def iter_batches(self, sql: str, batch_size: int = 65_536) -> Iterator[pa.RecordBatch]:
        """Stream the result of `sql`, `batch_size` rows at a time. The session can run no other query meanwhile."""
        with self._translate_errors():
            yield from self.build_relation(sql).to_arrow_reader(batch_size)

    def iter_frames(self, sql: str) -> Iterator[pl.DataFrame]:
        """Stream the result of `sql` as polars frames. An empty result is one empty frame."""
        empty_frame = pl.DataFrame(self.get_schema(sql).empty_table())
        frames = (pl.DataFrame(batch) for batch in self.iter_batches(sql))
        yield next(frames, empty_frame)
        yield from frames

    def get_schema(self, sql: str) -> pa.Schema:
        """Return the schema of the result of `sql`, without computing any rows."""
        with self._translate_errors():
            return self.build_relation(sql).limit(0).to_arrow_table().schema

    def build_relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        """Validate and bind `sql` without running it."""
        parsed = self._parse(sql)
        parsed.validate_access(self._allow_files)
        with self._translate_errors():
            self._define_names(parsed)
            relation = self.connection.sql(sql)
            # A projection adds numeric suffixes to duplicate column names, which a join can produce.
            return relation if len(set(relation.columns)) == len(relation.columns) else relation.project("*")

    def define_view(self, name: str, rows: str | pa.Table | Iterable[pa.Table]) -> None:
        """Make `rows` available to later queries as `name`: a query, or at least one Arrow table."""
        if isinstance(rows, str):
            relation = self.build_relation(rows)
        else:
            directory, paths = tempfile.mkdtemp(dir=self._spill_directory.name), []
            for index, batch in enumerate([rows] if isinstance(rows, pa.Table) else rows):
                paths.append(f"{directory}/{index}.parquet")
                pq.write_table(batch, paths[-1])
            relation = self.connection.read_parquet(paths, hive_partitioning=False)
        relation.create_view(name)
        self._defined_names.add(name)

    def find_tables(self, sql: str) -> set[str]:
        """Return the names of the lake's tables whose rows `sql` reads, directly or through `molecule_summary`."""
        names = self.find_relation_names(sql)
        return (names | SUMMARY_TABLES if SUMMARY_VIEW in names else names) & get_declared_tables().keys()

    def find_relation_names(self, sql: str) -> set[str]:
        """Return the lower-case names of the tables and views that `sql` reads."""
        return set(self._parse(sql).relation_names)

    def parse_limit(self, sql: str) -> int | None:
        """Return the constant in the outermost LIMIT of `sql`, or None."""
        return self._parse(sql).limit

    def _parse(self, sql: str) -> ParsedQuery:
        with self._translate_errors():
            return ParsedQuery.from_sql(sql, self.connection)

    def _define_names(self, parsed: ParsedQuery) -> None:
        """Define the tables, the view and the functions that `parsed` uses, unless they are defined."""
        names = parsed.relation_names
        if parsed.lists_tables:
            names |= {SUMMARY_VIEW, *self.lake.get_versions(*get_declared_tables())}
        for name in (names & get_declared_tables().keys()) - self._defined_names:
            self._define_table_view(name)
        if SUMMARY_VIEW in names - self._defined_names:
            self.define_view(SUMMARY_VIEW, build_summary_sql(self.query(PROPERTY_NAMES_SQL)["property"].to_list()))
        if parsed.function_names & _CHEMISTRY_FUNCTIONS and not self._has_chemistry_functions:
            from ocplatform.lake.dialect.chemistry import register_functions  # RDKit and Numba are slow to import.

            register_functions(self.connection, self._iter_stored_smiles)
            self._has_chemistry_functions = True

    def _iter_stored_smiles(self) -> Iterator[pl.Series]:
        with SqlSession(self.lake, self.versions) as session:  # This session is busy with the calling query.
            yield from (frame["smiles"] for frame in session.iter_frames("SELECT smiles FROM molecules"))

    def _define_table_view(self, name: str) -> None:
        schema = get_table(name).schema
        relation = self.connection.from_arrow(schema.empty_table())
        if delta_table := self.lake.load_table(name, self.versions.get(name)):
            if paths := self.lake.list_data_files(name, delta_table):
                if name in self.versions:
                    self._require_data_files(name, delta_table, paths)
                relation = self._read_data_files(delta_table, paths, relation)
            self.versions[name] = delta_table.version()
        relation.create_view(name)
        self._defined_names.add(name)

    def _require_data_files(self, name: str, delta_table: DeltaTable, paths: list[str]) -> None:
        if not {file.path for file in self.lake.list_files(name)}.issuperset(paths):
            raise InputError(
                f"Version {delta_table.version()} of the table {name} is no longer readable: "
                "`ocnet maintain` has deleted its files."
            )

    def _read_data_files(
        self, delta_table: DeltaTable, paths: list[str], empty_relation: duckdb.DuckDBPyRelation
    ) -> duckdb.DuckDBPyRelation:
        """Read `paths`. A column of `empty_relation` is null in the rows of each file that lacks it."""
        # `union_by_name` reads the footer of every file, so it is used only if the files can differ.
        has_added_columns = any(ADDED_COLUMN_KEY.decode() in field.metadata for field in delta_table.schema().fields)
        uris = [glob.escape(path) if self.lake.is_local else f"s3://{path}" for path in paths]
        relation = self.connection.read_parquet(uris, hive_partitioning=False, union_by_name=has_added_columns)
        declared_types = dict(zip(empty_relation.columns, empty_relation.types, strict=True))
        nulls = [
            f'NULL::{sql_type} AS "{name}"' for name, sql_type in declared_types.items() if name not in relation.columns
        ]
        return relation.project(", ".join(["*", *nulls])) if nulls else relation

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
            raise InputError(
                f"{error}\n{format_table_names()}" if "Table with name" in str(error) else str(error)
            ) from None
        except duckdb.OutOfMemoryException as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The query needs more than {_MEMORY_LIMIT} of memory, or the disk is full: {cause}"
            ) from None
        except duckdb.IOException as error:
            if not self.lake.is_local and self.lake.uri in str(error):
                raise  # The object store may be down, and the caller can retry.
            raise InputError(str(error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()
        self._spill_directory.cleanup()
