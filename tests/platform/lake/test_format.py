"""Lakes and models of earlier releases keep working, and tables can gain columns.

fixtures/lake-v1.zip holds a lake of format 1, the job that filled it, and a small model of format 1.
"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError
from ocnet.quantum.labeling.properties import ATOM_PROPERTIES, ION_PROPERTIES, PROPERTIES
from ocnet.workflows.predict import predict
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import load_job
from ocplatform.jobs.runner import run_step
from ocplatform.lake import catalog
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.maintenance import maintain_lake
from ocplatform.lake.schema import FLOAT64, STRING, Column
from ocplatform.lake.store import FORMAT_VERSION, PENDING_DIRECTORY, Lake
from ocplatform.lake.tables.features import PRETRAINING_TARGETS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.lake.tables.predictions import PREDICTIONS
from ocplatform.stages.registry import STAGES

ROOT = Path(__file__).parents[3]
FORMAT_1_TABLES = [
    *("couplings", "dimers", "failures", "features", "films", "labels", "ledger", "measurements", "mobilities"),
    *("molecules", "origins", "pins", "predictions", "selections", "shortlists", "structures"),
]
WIDER_LABELS = replace(LABELS, columns=[*LABELS.columns, Column("new_ev", FLOAT64, "a new property", "eV")])


@pytest.fixture
def lake(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/platform/fixtures/lake-v1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Lake.open("lake")


def test_declared_schemas_extend_stored_schemas(lake):
    for name in FORMAT_1_TABLES:
        stored = pa.schema(lake.load_table(name).schema().to_arrow())
        assert pa.schema(list(catalog.get_table(name).schema)[: len(stored)]).equals(stored), name
        assert lake.query(f"FROM {name}").columns == catalog.get_table(name).schema.names
    assert lake.read_format_version() == 1, "reading must not upgrade the lake"


def test_molecule_ids_are_unchanged(lake):
    for molecule_id, smiles in lake.query("SELECT molecule_id, smiles FROM molecules").rows():
        assert parse_smiles(smiles).id == molecule_id


def test_labels_table_has_column_for_each_property():
    assert {*PROPERTIES, *(f"atom_{name}" for name in ATOM_PROPERTIES)} <= set(LABELS.schema.names)
    assert PRETRAINING_TARGETS["molecule"] == tuple(ION_PROPERTIES)


def test_released_job_computes_nothing_with_unchanged_algorithms(lake):
    data_tables = [name for name in FORMAT_1_TABLES if name != "ledger"]
    expected = {name: lake.query(f"FROM {name} ORDER BY ALL") for name in data_tables}
    job = load_job("job.yaml", STAGES)
    # `label` has a newer algorithm, and the method of `screen` contains the model directory's absolute path.
    for step in ("ingest", "label_fast", "films", "dimers", "couple", "mobility", "features"):
        run_step(context := StepContext.from_job(job, step, lake, SerialPool()))
        assert context.progress.total_count is not None and not context.progress.processed_count, step
    for name in data_tables:
        assert lake.query(f"FROM {name} ORDER BY ALL").equals(expected[name]), name


def test_newer_algorithm_supersedes_released_labels(lake):
    released = lake.query("SELECT molecule_id, gap_ev FROM labels WHERE method = 'gfn2-xtb' ORDER BY 1")
    run_step(StepContext.from_job(load_job("job.yaml", STAGES), "label", lake, SerialPool()))
    assert lake.query("SELECT molecule_id, gap_ev FROM labels WHERE method = 'v1:gfn2-xtb' ORDER BY 1").equals(released)
    current = lake.query("SELECT molecule_id, gap_ev FROM labels WHERE method = 'gfn2-xtb' ORDER BY 1")
    assert current["molecule_id"].equals(released["molecule_id"])
    assert current["gap_ev"].to_list() == pytest.approx(released["gap_ev"].to_list(), abs=0.02)


@pytest.mark.parametrize(("fast", "expected_ev"), [(False, (4.152, 4.077, 4.228)), (True, (4.127, 3.938, 4.316))])
def test_released_model_predictions_are_unchanged(lake, fast, expected_ev):
    result = predict("c1ccc2ccccc2c1", "model", fast=fast, workers=1)
    assert result["s0s1_ev", "s0s1_ev_lo", "s0s1_ev_hi"].row(0) == pytest.approx(expected_ev, abs=0.005)


def test_writer_adds_column_to_released_table(lake, monkeypatch):
    old_version = lake.get_versions("labels")
    expected = lake.query("FROM labels ORDER BY structure_id")
    monkeypatch.setitem(catalog.get_declared_tables(), "labels", WIDER_LABELS)
    assert lake.query("SELECT count(*), count(new_ev) FROM labels").row(0) == (len(expected), 0)

    LakeWriter(lake).add({WIDER_LABELS: [{"structure_id": "new", "method": "m", "new_ev": 1.5}]})
    assert LakeWriter(lake).add({MOLECULES: [{"molecule_id": "new"}]}) == {"molecules": 1}
    assert lake.read_format_version() == FORMAT_VERSION
    for _ in ("before compaction", "after compaction"):
        for rows in (lake.query("FROM labels"), pl.read_delta(lake.get_table_uri("labels"))):
            assert rows.drop_nulls("new_ev")["structure_id", "new_ev"].rows() == [("new", 1.5)]
            assert rows.filter(pl.col("new_ev").is_null()).drop("new_ev").sort("structure_id").equals(expected)
        maintain_lake(lake, keep_hours=1)
    assert lake.query("FROM labels", old_version).height == len(expected)


def test_writer_fills_column_that_it_does_not_declare(lake):
    LakeWriter(lake).open_table(WIDER_LABELS)
    LakeWriter(lake).add({LABELS: [{"structure_id": "new", "method": "m"}]})
    assert lake.scan("labels").filter(structure_id="new").collect()["new_ev"].to_list() == [None]


def test_writer_recovers_pending_commit_with_older_schema(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LakeWriter, "_apply_pending_files", lambda *_: None)
        LakeWriter(lake).add({LABELS: [{"structure_id": "pending", "method": "m"}]})
    assert lake.list_files(PENDING_DIRECTORY)
    monkeypatch.setitem(catalog.get_declared_tables(), "labels", WIDER_LABELS)
    LakeWriter(lake).recover_pending_commit()
    assert lake.query("SELECT new_ev FROM labels WHERE structure_id = 'pending'").rows() == [(None,)]


def test_writer_rejects_changed_type_without_blocking_lake(lake):
    columns = [replace(column, type=STRING) if column.name == "gap_ev" else column for column in LABELS.columns]
    with pytest.raises(InputError, match=r"labels\.gap_ev has the type double; expected string"):
        LakeWriter(lake).add({replace(LABELS, columns=columns): [{"structure_id": "new", "method": "m"}]})
    assert LakeWriter(lake).add({MOLECULES: [{"molecule_id": "new"}]}) == {"molecules": 1}


@pytest.mark.parametrize("open_lake", [Lake.open, Lake.create])
def test_lake_rejects_newer_format(lake, open_lake):
    lake.write_file("_ocnet/format.json", json.dumps({"format_version": FORMAT_VERSION + 1}).encode())
    with pytest.raises(InputError, match="Upgrade OCNet"):
        open_lake(lake.uri)


def test_documented_queries_agree_in_sql_and_polars(lake):
    # The fixture has no visible emitter and no prediction in the model's domain, so add one of each.
    molecule = {"molecule_id": "dye", "smiles": "c1ccc2cc3cc4ccccc4cc3cc2c1", "source": "test", "heavy_atoms": 18}
    label = {"structure_id": "dye", "method": "gfn2-xtb", "s0s1_ev": 2.6, "s0t1_ev": 1.3, "hole_reorg_ev": 0.1}
    prediction = {
        "method": "m",
        "model": "m",
        "property": "s0s1_ev",
        "value": 2.6,
        "lo": 2.4,
        "hi": 2.8,
        "in_domain": True,
    }
    key = {"molecule_id": "dye"}
    LakeWriter(lake).add({MOLECULES: [molecule], LABELS: [key | label], PREDICTIONS: [key | prediction]})

    blocks = re.findall(r"```(sql|python)\n(.*?)```", (ROOT / "docs/lake.md").read_text(), re.DOTALL)
    setup_script, *scripts = (text for language, text in blocks if language == "python")
    queries = [text for language, text in blocks if language == "sql"]
    exec(setup_script, namespace := {})
    assert len(queries) == 10
    for query, script in zip(queries, scripts, strict=True):
        *statements, expression = script.splitlines()
        exec("\n".join(statements), namespace)
        frames = lake.query(query), eval(expression, namespace).collect()
        from_sql, from_polars = (frame.with_columns(pl.col(pl.Float64).round(6)).sort(pl.all()) for frame in frames)
        assert from_sql.height, query
        assert from_sql.rows() == from_polars.rows(), query
