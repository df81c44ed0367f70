import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from ocnet.errors import InputError
from ocplatform.lake import retry
from ocplatform.lake.sql import SqlSession


class UnreadableFile(io.BytesIO):
    def read(self, size=-1):
        raise OSError("Could not connect to server")


class FlakyStore(MemoryFileSystem):
    """While the store is down, files open but cannot be read, as in an outage that starts during a query."""

    is_down = True

    def _open(self, path, mode="rb", **options):
        file = super()._open(path, mode, **options)
        return UnreadableFile(file.getvalue()) if self.is_down and mode == "rb" else file


@pytest.fixture
def flaky_session(lake, monkeypatch):
    """A session whose store is down until the first wait, and the store's state at each wait."""
    store, states = FlakyStore(skip_instance_cache=True), []
    pq.write_table(pa.table({"n": [1, 2]}), "rows.parquet", filesystem=store)

    def restore_store(_):
        states.append(store.is_down)
        store.is_down = False

    with SqlSession(lake, allow_files=True) as session:
        session.connection.register_filesystem(store)
        monkeypatch.setattr(retry, "_wait_for_store", restore_store)
        monkeypatch.setattr(type(lake), "is_local", False)
        yield session, states


@pytest.mark.parametrize("read", [SqlSession.query, lambda session, sql: next(session.iter_frames(sql))])
def test_retry_repeats_query_after_outage(flaky_session, read):
    session, states = flaky_session
    sql = "SELECT max(n) FROM 'memory:///rows.parquet'"
    assert retry.retry_on_storage_error(session.lake, lambda: read(session, sql)).item() == 2
    assert states == [True]


@pytest.mark.parametrize("sql", ["FROM missing", "FROM 'missing.csv'"])
def test_retry_does_not_repeat_invalid_query(flaky_session, sql):
    session, states = flaky_session
    with pytest.raises(InputError, match="missing"):
        retry.retry_on_storage_error(session.lake, lambda: session.query(sql))
    assert not states
