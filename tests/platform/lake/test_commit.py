"""A commit's rows appear in all of its tables exactly once, despite crashes and races."""

import errno
import itertools
import random
import subprocess
import sys
import time

import polars as pl
import pyarrow as pa
import pytest

from ocplatform.lake import commit
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.maintenance import maintain_lake
from ocplatform.lake.schema import UNIT_ID_COLUMN
from ocplatform.lake.store import PENDING_DIRECTORY, Lake
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES

WRITES_PER_COMMIT = 7  # Two pending files, three Delta commits and two deletions.


def build_units(indices, author):
    """Build the rows of nondeterministic units: both rows of each unit are tagged with `author`."""
    ids = [f"unit{index:04}" for index in indices]
    rows = [{"structure_id": f"{unit}-{author}", "molecule_id": unit, "method": author} for unit in ids]
    tables = {
        table: table.to_arrow(rows).append_column(UNIT_ID_COLUMN, pa.array(ids)) for table in (STRUCTURES, LABELS)
    }
    return tables | {LEDGER: LEDGER.to_arrow([{"unit_id": unit, "attempt": 1, "method": author} for unit in ids])}


def assert_committed_once(lake, unit_count):
    """Check with polars alone that every table has each unit once, from the same author."""
    ledger = pl.read_delta(lake.get_table_uri("ledger")).select("unit_id", "method").sort("unit_id").rows()
    assert [unit for unit, _ in ledger] == [f"unit{index:04}" for index in range(unit_count)]
    for name in ("structures", "labels"):
        assert sorted(pl.read_delta(lake.get_table_uri(name)).select("molecule_id", "method").rows()) == ledger


def inject_before_write(monkeypatch, write_index, action):
    """Call `action` just before the lake's write number `write_index`."""
    counter = itertools.count()

    def wrap_write(original):
        def wrapper(*arguments, **options):
            if next(counter) == write_index:
                action()
            return original(*arguments, **options)

        return wrapper

    for owner, name in ((commit, "write_deltalake"), (Lake, "open_output"), (Lake, "delete_file")):
        monkeypatch.setattr(owner, name, wrap_write(getattr(owner, name)))


def test_add_drops_duplicate_keys(lake):
    first, second = LakeWriter(lake), LakeWriter(lake)
    assert first.add({MOLECULES: [{"molecule_id": key} for key in "abba"]}) == {"molecules": 2}
    assert second.add({MOLECULES: [{"molecule_id": key} for key in "bc"]}) == {"molecules": 1}
    versions = lake.get_versions("molecules", "ledger")
    assert first.add({MOLECULES: [{"molecule_id": key} for key in "cab"]}) == {}
    assert lake.get_versions("molecules", "ledger") == versions
    assert sorted(lake.query("FROM molecules")["molecule_id"]) == ["a", "b", "c"]


@pytest.mark.parametrize(("row", "message"), [({"molecule_id": "a", "smile": "C"}, "smile"), ({"smiles": "C"}, "key")])
def test_add_rejects_malformed_row(lake, row, message):
    with pytest.raises(TypeError, match=message):
        LakeWriter(lake).add({MOLECULES: [row]})


@pytest.mark.parametrize("write_index", range(WRITES_PER_COMMIT))
def test_commit_recovers_from_full_disk(lake, monkeypatch, write_index):
    def raise_disk_full():
        raise OSError(errno.ENOSPC, "No space left on device")

    inject_before_write(monkeypatch, write_index, raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        LakeWriter(lake).commit(build_units(range(3), "first"))
    LakeWriter(lake).commit(build_units(range(5), "second"))
    assert_committed_once(lake, 5)


@pytest.mark.parametrize("write_index", range(WRITES_PER_COMMIT))
def test_commit_tolerates_concurrent_writer(lake, monkeypatch, write_index):
    def commit_concurrently():
        other = LakeWriter(lake)
        other.commit(build_units(range(2, 5), "other"))
        other.commit(build_units(range(5, 6), "other"))

    inject_before_write(monkeypatch, write_index, commit_concurrently)
    LakeWriter(lake).commit(build_units(range(4), "first"))
    assert_committed_once(lake, 6)
    assert not lake.list_files(PENDING_DIRECTORY)


def test_commit_tolerates_maintenance_between_ledger_and_tables(lake, monkeypatch):
    writer = LakeWriter(lake)
    for index in range(2):
        writer.commit(build_units([index], "first"))
    inject_before_write(monkeypatch, 3, lambda: maintain_lake(lake, keep_hours=1))
    writer.commit(build_units(range(3), "second"))
    writer.commit(build_units(range(4), "third"))
    assert_committed_once(lake, 4)


def test_maintain_lake_keeps_only_pinned_versions(lake):
    writer = LakeWriter(lake)
    for index in range(4):
        writer.commit(build_units([index], "first"))
    writer.pin({"labels": 2})
    maintain_lake(lake, keep_hours=0)
    file_counts = {
        name: sum(file.extension == "parquet" for file in lake.list_files(name)) for name in ("labels", "structures")
    }
    assert file_counts == {"labels": 3, "structures": 1}
    assert pl.read_delta(lake.get_table_uri("labels"), version=2).height == 2
    writer.commit(build_units(range(5), "second"))
    assert_committed_once(lake, 5)


def test_rename_method_spares_concurrently_committed_rows(lake):
    LakeWriter(lake).commit(build_units(range(2), "xtb"))
    answers = iter([True, False])

    def is_needed():
        LakeWriter(lake).commit(build_units([2], "xtb"))
        return next(answers)

    LakeWriter(lake).rename_method(LABELS, "xtb", "v1:xtb", is_needed)
    assert lake.query("SELECT method FROM labels WHERE molecule_id = 'unit0002'").item() == "xtb"
    LakeWriter(lake).rename_method(STRUCTURES, "xtb", "v1:xtb", lambda: True)
    assert lake.query("SELECT method, count(*) FROM structures GROUP BY ALL").rows() == [("v1:xtb", 3)]


@pytest.mark.slow
def test_commit_survives_twenty_kills_of_two_writers(lake):
    """The processes do nothing but commit, so nearly every kill interrupts a commit."""
    script = f"import runpy, sys; runpy.run_path({__file__!r})['commit_forever'](*sys.argv[1:])"
    generator = random.Random(0)
    for round_index in range(10):
        writers = [
            subprocess.Popen([sys.executable, "-c", script, lake.uri, f"{round_index}{name}"], stdout=subprocess.PIPE)
            for name in "ab"
        ]
        assert all(writer.stdout.readline() for writer in writers)
        for writer in writers:
            time.sleep(generator.uniform(0, 1))
            assert writer.poll() is None
            with writer:
                writer.kill()
    LakeWriter(lake).recover_pending_commit()
    assert_committed_once(lake, lake.query("FROM ledger").height)


def commit_forever(uri, author):
    writer = LakeWriter(Lake.open(uri))
    while True:
        unit_count = writer.lake.scan("ledger").select(pl.len()).collect().item()
        writer.commit(build_units(range(unit_count, unit_count + 3), author))
        print("committed", flush=True)
