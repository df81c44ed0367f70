"""The MLflow store of a lake: an SQLite database inside the lake, or a tracking server."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from ocnet.errors import InputError
from ocplatform.cluster.environment import set_environment

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT_NAME = "ocnet"
_ARTIFACT_DIRECTORY = "mlflow-artifacts"
_MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # The URL may contain a password.
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_UV_AUTO_DETECT": "false",  # Otherwise each model gets a copy of the working directory's project files.
}
# MLflow's default backoff lasts about four minutes, which suits a running training but not a first connection.
_CONNECTION_CHECK_ENVIRONMENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_URL_PATTERN = re.compile(r"(?P<scheme>\w://)(?:[^/\s]*@)?(?P<location>[^\s?'\"]*)(?:\?[^\s'\"]*)?")


def redact_credentials(text: str) -> str:
    """Return `text` without the user names, passwords and query strings of the URLs in it."""
    return _URL_PATTERN.sub(r"\g<scheme>\g<location>", text)


@dataclass(frozen=True, repr=False)
class TrackingStore:
    """The address of an MLflow store. It is picklable, and MLflow is imported on first use."""

    uri: str | None  # None: `mlflow.db` in the lake
    lake_uri: str

    @classmethod
    def from_lake(cls, lake_uri: str | Path, tracking_uri: str | None = None) -> Self:
        """Return the store at `tracking_uri`, or by default the one inside the lake at `lake_uri`."""
        location = str(lake_uri).removeprefix("file://")
        is_remote = "://" in location
        return cls(tracking_uri, location.rstrip("/") if is_remote else str(Path(location).expanduser().resolve()))

    @property
    def store_uri(self) -> str:
        """The argument of `mlflow ui --backend-store-uri` and `mlflow.set_tracking_uri`."""
        if self.uri:
            return self.uri
        if "://" in self.lake_uri:
            raise InputError(
                f"The lake {redact_credentials(self.lake_uri)} is in an object store, which cannot hold MLflow's "
                "SQLite database. Name a tracking server with --tracking-uri."
            )
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.database_path)).render_as_string()

    @property
    def database_path(self) -> Path:
        """The SQLite database that is used when `uri` is None."""
        return Path(self.lake_uri, "mlflow.db")

    @property
    def artifact_location(self) -> str | None:
        """The root of new runs' artifacts, or None for a server, which stores artifacts itself."""
        if self.uri and self.uri.startswith(("http://", "https://")):
            return None
        location = f"{self.lake_uri}/{_ARTIFACT_DIRECTORY}"
        # MLflow parses a local path as a URI.
        return location if "://" in location else quote(location)

    @property
    def exists(self) -> bool:
        """False for a lake that has trained nothing. Readers check it, because connecting creates the database."""
        return bool(self.uri) or self.database_path.exists()

    @property
    def client(self) -> MlflowClient:
        return _connect_client(self)

    @property
    def experiment_id(self) -> str:
        """The id of OCNet's experiment, which `create_experiment` must have created."""
        return self.client.get_experiment_by_name(EXPERIMENT_NAME).experiment_id

    def create_experiment(self) -> None:
        """Create the database and OCNet's experiment, unless they exist."""
        if not self.client.get_experiment_by_name(EXPERIMENT_NAME):
            with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(EXPERIMENT_NAME, self.artifact_location)

    def validate_writable(self) -> None:
        """Check, without writing anything, that a run can be recorded.

        Raises:
            InputError: The server does not answer, or the lake cannot hold the database and the artifacts.
        """
        if self.uri or "://" in self.lake_uri:
            _connect_client(self)
            return
        paths = [self.database_path, Path(self.lake_uri, _ARTIFACT_DIRECTORY)]
        directory = next(parent for parent in self.database_path.parents if parent.exists())
        if not directory.is_dir():
            raise InputError(f"Cannot record a run in the lake {self}: {directory} is not a directory.")
        for path in (directory, *paths):
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"Cannot record a run in the lake {self}: {path} is not writable.")

    def get_local_artifact_directory(self, run_id: str) -> Path | None:
        """Return the directory of run `run_id`'s artifacts, or None if the store is not inside the lake.

        The path is derived from the lake's location, because the one that MLflow stored is stale after a move.
        """
        return None if self.uri else Path(self.lake_uri, _ARTIFACT_DIRECTORY, run_id, "artifacts")

    def __repr__(self) -> str:
        return redact_credentials(self.uri or self.lake_uri)


@cache
def _connect_client(tracking: TrackingStore) -> MlflowClient:
    # MLflow reads some of these variables on import, so obtain a client before importing anything else from it.
    for name, value in _MLFLOW_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient, MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    uri = tracking.store_uri
    try:
        with set_environment(_CONNECTION_CHECK_ENVIRONMENT):
            client = MlflowClient(uri, registry_uri=uri)
            client.get_experiment_by_name(EXPERIMENT_NAME)
    except (MlflowException, SQLAlchemyError, OSError) as error:
        message = f"Cannot connect to MLflow at {tracking}: {redact_credentials(str(error))}"
        if "Invalid Host header" in message:
            message += ". Start the server with this host name and port in its --allowed-hosts."
        raise InputError(message) from None
    return client


@contextmanager
def suppress_mlflow_errors(*error_codes: str) -> Iterator[None]:
    """Suppress an `MlflowException` whose code is in `error_codes`."""
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


def iter_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield the results on all pages of `search`, a `search_*` method of the client with its arguments bound."""
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page
