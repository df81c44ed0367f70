"""Retries of idempotent operations after an outage of the object store."""

import logging
import time
from collections.abc import Callable

import duckdb
from deltalake.exceptions import DeltaError

from ocplatform.lake.store import Lake

# DuckDB has no exception class for a failed read. `SqlSession` has already turned query errors into `InputError`.
STORAGE_ERRORS = (OSError, DeltaError, duckdb.Error)
_RETRY_TIMEOUT_S = 600
_POLL_INTERVAL_S = 3
_MAX_RETRY_COUNT = 3

log = logging.getLogger(__name__)


def retry_on_storage_error[Result](lake: Lake, action: Callable[[], Result]) -> Result:
    """Call the idempotent `action` and return its result.

    After a storage error from an S3 `lake`, wait up to ten minutes for the store to respond and call `action` again,
    at most three times. An operation on a local lake is not retried.
    """
    for _ in range(0 if lake.is_local else _MAX_RETRY_COUNT):
        try:
            return action()
        except STORAGE_ERRORS:
            _wait_for_store(lake)
    return action()


def _wait_for_store(lake: Lake) -> None:
    log.warning("The object store failed; waiting up to %d minutes for it.", _RETRY_TIMEOUT_S // 60)
    deadline = time.monotonic() + _RETRY_TIMEOUT_S
    while True:
        time.sleep(_POLL_INTERVAL_S)
        try:
            lake.read_format_version()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
