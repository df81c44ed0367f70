import hashlib

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs import batching, planning
from ocplatform.jobs.batching import WorkBatcher
from ocplatform.jobs.planning import find_backlog, write_pending_units
from ocplatform.jobs.stage import DeferredColumns
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES
from ocplatform.stages.couple import CoupleStage
from ocplatform.stages.trial import try_step
from tests.platform.toy_stage import ToyStage, add_molecules


class DeferredToyStage(ToyStage):
    @property
    def deferred_columns(self):
        return (
            DeferredColumns(MOLECULES, "molecule_id", ("smiles", "heavy_atoms")),
            DeferredColumns(STRUCTURES, "structure_id", ("atomic_numbers",), unit_column="molecule_id"),
        )

    def build_units_sql(self):
        return "SELECT molecule_id FROM molecules WHERE heavy_atoms % 3 > 0"


@pytest.mark.parametrize(("version", "hashed_text"), [(1, b"toy|toy|m000"), (2, b"toy|v2:toy|m000")])
def test_unit_id_has_stored_format(lake, version, hashed_text):
    add_molecules(lake, ok_count=1)
    with SqlSession(lake) as session:
        session.define_view("selected", "FROM molecules")
        find_backlog(session, ToyStage(version=version), retry_failed=False)
        assert session.query("SELECT unit_id FROM pending_units").item() == hashlib.md5(hashed_text).hexdigest()[:24]


@given(unit_count=st.integers(1, 300), seconds_per_unit=st.floats(0.01, 100), worker_count=st.integers(1, 8))
def test_batches_contain_each_unit_once_and_end_small(tmp_path_factory, unit_count, seconds_per_unit, worker_count):
    path = tmp_path_factory.mktemp("plan") / "units.arrow"
    units = pa.table({"unit": range(unit_count)})
    with pa.ipc.new_stream(str(path), units.schema) as stream:
        stream.write_table(units, max_chunksize=37)
    batches = list(WorkBatcher(path, unit_count, seconds_per_unit, worker_count, lake=None).iter_batches())
    assert pa.concat_tables(batches) == units
    assert (len(batches[-1]) - 1) * seconds_per_unit <= 1


def test_deferred_columns_reach_their_own_units(lake, tmp_path, monkeypatch):
    """The two tables store the rows in different orders and in different files."""
    monkeypatch.setattr(batching, "_READ_VALUE_COUNT", 60)
    monkeypatch.setattr(batching, "_FIRST_CHUNK_SIZE", 3)
    monkeypatch.setattr(batching, "_MAX_CHUNK_BYTES", 1000)
    writer = LakeWriter(lake)
    for part in range(3):
        molecules = [{"molecule_id": f"m{i}", "smiles": "C" * i, "heavy_atoms": i} for i in range(part, 60, 3)]
        structures = [{"structure_id": f"m{i}", "atomic_numbers": [6] * i} for i in range(20 * part, 20 * part + 20)]
        writer.add({MOLECULES: molecules, STRUCTURES: structures[::-1]})
    stage, path = DeferredToyStage(), tmp_path / "units.arrow"
    with SqlSession(lake) as session:
        backlog = find_backlog(session, stage, retry_failed=False)
        sources = write_pending_units(session, stage, path)
    units = pa.concat_tables(WorkBatcher(path, backlog.pending_count, 1.5, 1, lake, sources).iter_batches())
    assert units.column_names == ["unit_id", "molecule_id", "attempt", "smiles", "heavy_atoms", "atomic_numbers"]
    assert units.sort_by("heavy_atoms").drop_columns(["unit_id", "attempt"]).to_pylist() == [
        {"molecule_id": f"m{i}", "smiles": "C" * i, "heavy_atoms": i, "atomic_numbers": [6] * i}
        for i in range(60)
        if i % 3
    ]


def test_run_step_replans_when_planned_files_are_vacuumed(lake):
    class VacuumingPool(SerialPool):
        def map(self, work, items, count, resources):
            molecules = lake.load_table("molecules")
            molecules.optimize.compact()
            molecules.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
            return super().map(work, items, count, resources)

    for index in (1, 2):
        molecule = {"molecule_id": f"m{index}", "smiles": "ok", "heavy_atoms": index}
        LakeWriter(lake).add({MOLECULES: [molecule], STRUCTURES: [{"structure_id": f"m{index}"}]})
    assert try_step(DeferredToyStage(), lake, pool=VacuumingPool()).finished_count == 2


@pytest.mark.parametrize("max_row_count", [2, 1000])
def test_couple_unit_ids_have_stored_format_in_any_partitioning(lake, tmp_path, monkeypatch, max_row_count):
    monkeypatch.setattr(planning, "_MAX_AGGREGATED_ROW_COUNT", max_row_count)
    dimers = [{"dimer_id": f"{letter}{i}", "film_id": f"f{i}", "method": "rule"} for letter in "ba" for i in range(5)]
    LakeWriter(lake).add({DIMERS: dimers, FILMS: [{"film_id": f"f{i}"} for i in range(5)]})
    stage = CoupleStage()
    with SqlSession(lake) as session:
        session.define_view("selected", "FROM dimers")
        find_backlog(session, stage, retry_failed=False)
        write_pending_units(session, stage, tmp_path / "units.arrow")
    unit_ids = pa.ipc.open_stream((tmp_path / "units.arrow").read_bytes()).read_all()["unit_id"].to_pylist()
    texts = [f"couple|{stage.method}|f{i}|[a{i}, b{i}]" for i in range(5)]
    assert unit_ids == [hashlib.md5(text.encode()).hexdigest()[:24] for text in texts]


def test_deferred_column_missing_from_older_file_is_null(lake, tmp_path):
    writer = LakeWriter(lake)
    write_deltalake(lake.get_table_uri("structures"), pa.table({"structure_id": ["m0", "m1"]}))
    writer.add({MOLECULES: [{"molecule_id": "m1", "smiles": "C", "heavy_atoms": 1}]})
    writer.open_table(STRUCTURES)
    stage, path = DeferredToyStage(), tmp_path / "units.arrow"
    with SqlSession(lake) as session:
        find_backlog(session, stage, retry_failed=False)
        sources = write_pending_units(session, stage, path)
    [batch] = WorkBatcher(path, 1, 1, 1, lake, sources).iter_batches()
    assert batch.select(["smiles", "atomic_numbers"]).to_pylist() == [{"smiles": "C", "atomic_numbers": None}]
