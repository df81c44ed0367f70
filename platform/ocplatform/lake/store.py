"""A lake: plain Delta tables under one directory or S3 prefix."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyarrow import fs

from ocnet.errors import InputError
from ocnet.io.atomic import write_atomically
from ocplatform.lake.catalog import get_table

# Incremented when an older release would misread the lake, or damage it by writing. A new column does not need that.
FORMAT_VERSION = 2
PENDING_DIRECTORY = "_ocnet/staged"
HEARTBEAT_DIRECTORY = "_ocnet/running"
_FORMAT_FILE = "_ocnet/format.json"
_UNSUPPORTED_CHARACTERS = "[]^|"  # deltalake panics on a local path that contains one, even if percent-encoded.


@dataclass(frozen=True)
class Lake:
    """The address of a lake, which can be sent to other processes and machines. Get one from `create` or `open`."""

    uri: str  # An absolute path or s3://bucket/prefix.

    @classmethod
    def from_location(cls, location: str | Path) -> Self:
        """Return the lake at `location`, a directory or an S3 URI, whether or not it exists. Nothing is written.

        Raises:
            InputError: `location` is unsupported or unreadable, or holds a lake of a newer format.
        """
        location = str(location).removeprefix("file://")
        if "://" not in location:
            lake = cls(str(Path(location).expanduser().resolve()))
        elif location.startswith("s3://") and "@" not in location:
            lake = cls(location.rstrip("/"))
        else:
            raise InputError(
                "A lake is a directory or s3://bucket/prefix. Put keys in the AWS_* environment variables."
            )
        if characters := sorted(set(lake.uri) & set(_UNSUPPORTED_CHARACTERS)):
            raise InputError(
                f"The path of the lake, {lake.uri}, contains {characters[0]}, which Delta does not support."
            )
        try:
            version = lake.read_format_version() or 0
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"The lake at {lake.uri} cannot be read: {_FORMAT_FILE}: {error}") from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"The lake at {lake.uri} has format {version}; this OCNet reads up to {FORMAT_VERSION}. Upgrade OCNet."
            )
        return lake

    @classmethod
    def open(cls, location: str | Path) -> Self:
        """Open the lake at `location`, a directory or an S3 URI. Raises `InputError` if there is none."""
        lake = cls.from_location(location)
        # Before format 2, `ocnet finetune` created only MLflow's files.
        if lake.read_format_version() is None and not Path(lake.uri, "mlflow.db").exists():
            raise InputError(f"There is no lake at {lake.uri}. Check the location, or create one with `ocnet run`.")
        return lake

    @classmethod
    def create(cls, location: str | Path) -> Self:
        """Open the lake at `location`, creating it if necessary. Raises `InputError` if it cannot be created."""
        lake = cls.from_location(location)
        if lake.read_format_version() is None:
            try:
                lake.upgrade_format()
            except OSError as error:
                raise InputError(f"The lake at {lake.uri} cannot be created: {error}") from None
        return lake

    @property
    def is_local(self) -> bool:
        """Whether the lake is a directory."""
        return not self.uri.startswith("s3://")

    @cached_property
    def filesystem(self) -> fs.FileSystem:
        """The file system of the paths from `get_path`. Like Delta, it reads the AWS_* environment variables."""
        if self.is_local:
            return fs.LocalFileSystem()
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return fs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), region=region)

    @property
    def storage_options(self) -> dict[str, str]:
        """The options for deltalake, which rejects an http:// endpoint unless `allow_http` is set."""
        is_plain_http = not self.is_local and os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
        return {"allow_http": "true"} if is_plain_http else {}

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.uri,)  # Each process opens its own connection with its own credentials.

    def get_path(self, name: str) -> str:
        """Return the path in `filesystem` of the lake's file or directory `name`."""
        return f"{self.uri.removeprefix('s3://')}/{name}"

    def get_table_uri(self, name: str) -> str:
        """Return the URI of the Delta table `name`."""
        return f"{self.uri}/{name}"

    def read_format_version(self) -> int | None:
        """Return the stored format version, or None if the lake does not exist."""
        content = self.read_file(_FORMAT_FILE)
        return None if content is None else json.loads(content)["format_version"]

    def upgrade_format(self) -> None:
        """Record `FORMAT_VERSION`, so that older releases refuse the lake. No table needs to be rewritten."""
        if (self.read_format_version() or 0) < FORMAT_VERSION:
            self.write_file(_FORMAT_FILE, json.dumps({"format_version": FORMAT_VERSION}).encode())

    def load_table(self, name: str, version: int | None = None) -> DeltaTable | None:
        """Return the table `name` at `version` (default: the latest), or None if it does not exist.

        Raises:
            InputError: `version` is later than the table's latest version.
        """
        if self.is_local and not Path(self.get_table_uri(name)).is_dir():
            return None
        try:
            return DeltaTable(self.get_table_uri(name), version, self.storage_options)
        except TableNotFoundError:
            return None
        except DeltaError, OverflowError:
            if version is not None and version > (latest := self.get_versions(name)[name]):
                raise InputError(f"The table {name} has no version {version}: its latest is {latest}.") from None
            raise

    def list_data_files(self, name: str, table: DeltaTable) -> list[str]:
        """Return the paths in `filesystem` of the Parquet files of `table`, a version of the table `name`."""
        return [self.get_path(f"{name}/{uri.rpartition('/')[2]}") for uri in table.file_uris()]

    def get_versions(self, *names: str) -> dict[str, int]:
        """Return the latest version of each of the tables `names` that exists."""
        return {name: table.version() for name in names if (table := self.load_table(name))}

    def scan(self, name: str, version: int | None = None) -> pl.LazyFrame:
        """Scan the table `name` at `version` (default: the latest). A table that does not exist is empty."""
        table = self.load_table(name, version)
        return pl.scan_delta(table) if table else pl.DataFrame(get_table(name).schema.empty_table()).lazy()

    def query(self, sql: str, versions: Mapping[str, int] | None = None) -> pl.DataFrame:
        """Run one SELECT statement.

        Args:
            sql: The statement, in DuckDB's dialect. It may read the lake's tables by name, and local files.
            versions: The version to read of each table, by name. The default is the latest.

        Raises:
            InputError: `sql` is invalid, or a version does not exist.
        """
        from ocplatform.lake.sql import SqlSession  # Workers that only read files need not import DuckDB.

        with SqlSession(self, versions, allow_files=True) as session:
            return session.query(sql)

    def read_file(self, name: str) -> bytes | None:
        """Return the content of the lake's file `name`, or None if it does not exist."""
        try:
            with self.filesystem.open_input_stream(self.get_path(name)) as file:
                return file.read()
        except FileNotFoundError, NotADirectoryError:
            return None

    def write_file(self, name: str, content: bytes) -> None:
        """Atomically write `content` to the lake's file `name`."""
        with self.open_output(name) as file:
            file.write(content)

    @contextmanager
    def open_output(self, name: str) -> Iterator[pa.NativeFile]:
        """Open the lake's file `name` for writing. Readers see it only once it is complete."""
        if not self.is_local:
            with self.filesystem.open_output_stream(self.get_path(name)) as file:
                yield file
            return
        with (
            write_atomically(Path(self.get_path(name))) as temporary_path,
            pa.OSFile(str(temporary_path), "wb") as file,
        ):
            yield file

    def delete_file(self, name: str) -> None:
        """Delete the lake's file `name`, if it exists."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.get_path(name))

    def list_files(self, directory: str) -> list[fs.FileInfo]:
        """List the lake's `directory`, excluding hidden files, which are incomplete."""
        files = self.filesystem.get_file_info(fs.FileSelector(self.get_path(directory), allow_not_found=True))
        return [file for file in files if not file.base_name.startswith(".")]
