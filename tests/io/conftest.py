import pytest

from ocnet.io.table import read_table


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file and returns all of its rows."""

    def write_and_read(content, name="dyes.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options).read_all()

    return write_and_read
