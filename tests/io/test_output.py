import csv
import os

import polars as pl
import pytest

from ocnet.errors import Failure, InputError
from ocnet.io.atomic import write_files_atomically
from ocnet.io.output import write_table
from ocnet.io.results import ResultTable


def test_result_table_keeps_failures():
    failure = Failure("timeout", "too slow", "cycle 9")
    table = ResultTable.from_columns(pl.DataFrame({"gap_ev": [1.0, 2.0]}), {0: failure})
    assert table.frame.rows() == [(None, "too slow"), (2.0, "ok")]
    assert list(table.iter_outcomes()) == [failure, {"gap_ev": 2.0, "status": "ok"}]


def test_write_table_escapes_formulas(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", "\t@x", "-2+3", "-2.5", None], "vector": [[0.5]] * 5})
    write_table([frame[:2], frame[2:]], tmp_path / "out.csv")
    names, vectors = zip(*csv.reader((tmp_path / "out.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", "'=1+1", "'\t@x", "'-2+3", "-2.5", "")
    assert vectors[1] == "[0.5]"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_write_table_keeps_previous_file_on_interrupt(tmp_path, name):
    frame = pl.DataFrame({"gap_ev": [1.5, None]})

    def iter_interrupted_batches():
        yield frame
        raise KeyboardInterrupt

    write_table([frame, frame], tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        write_table(iter_interrupted_batches(), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    read_frame = pl.read_csv if name.endswith("csv") else pl.read_parquet
    assert read_frame(tmp_path / name)["gap_ev"].to_list() == [1.5, None] * 2


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.docx", "must end in"), ("pipe.csv", "not a regular file"), ("pipe.csv/out.csv", "Cannot write")],
)
def test_write_table_rejects_bad_path_before_computing(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(InputError, match=message):
        write_table((1 / 0 for _ in range(1)), tmp_path / name)


def test_write_files_atomically_replaces_nothing_on_error(tmp_path):
    with write_files_atomically(tmp_path) as directory:
        (directory / "weights").write_text("first")
    with pytest.raises(ZeroDivisionError), write_files_atomically(tmp_path) as directory:
        (directory / "weights").write_text("second")
        raise ZeroDivisionError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"weights": "first"}
