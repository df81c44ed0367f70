import time

import polars as pl
import pytest
from deltalake import DeltaTable
from typer.testing import CliRunner

from ocnet.errors import InputError
from ocplatform.cli.main import app
from ocplatform.lake import heartbeats
from ocplatform.lake.catalog import get_declared_tables
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.molecules import MOLECULES


def create_lake(location):
    lake = Lake.create(location)
    for name, smiles in {"thiophene": "c1ccsc1", "benzene": "c1ccccc1"}.items():
        LakeWriter(lake).add({MOLECULES: [{"molecule_id": name, "smiles": smiles, "mol_weight": 80.0}]})
    return lake


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return create_lake(tmp_path_factory.mktemp("sql") / "my 100%25 lake's é*?#=1")


def run_command(command, lake, *arguments):
    return CliRunner().invoke(app, [command, "--lake", lake.uri, *map(str, arguments)], catch_exceptions=False).stdout


def test_tables_open_in_polars_with_column_descriptions(tmp_path):
    writer = LakeWriter(Lake.create(tmp_path))
    for name, table in get_declared_tables().items():
        writer.open_table(table)
        assert pl.read_delta(tmp_path / name).columns == table.schema.names
        fields = DeltaTable(tmp_path / name).schema().fields
        assert all(field.metadata["comment"] for field in fields)
        assert all(field.metadata["unit"] == "eV" for field in fields if field.name.endswith("_ev"))
        assert set(table.key) <= set(table.schema.names)


def test_sql_lists_tables_and_columns(lake):
    assert "distinct molecule" in run_command("sql", lake)
    assert "g/mol" in run_command("sql", lake, "molecules")


def test_sql_reads_old_version(lake):
    output = run_command("sql", lake, "SELECT molecule_id FROM Molecules", "--at", "molecules=1")
    assert output.split()[2:] == ["thiophene"]


def test_sql_exports_substructure_search(lake, tmp_path):
    query = "SELECT molecule_id FROM molecules WHERE has_substructure(smiles, '[#16]')"
    run_command("sql", lake, query, "--out", tmp_path / "result.csv")
    assert (tmp_path / "result.csv").read_text().split() == ["molecule_id", "thiophene"]


def test_sql_keeps_columns_of_empty_result(lake, tmp_path):
    query = "SELECT smiles, gap_ev FROM labels JOIN molecules USING (molecule_id);"
    run_command("sql", lake, query, "--out", tmp_path / "result.parquet")
    assert pl.read_parquet(tmp_path / "result.parquet").schema == {"smiles": pl.String, "gap_ev": pl.Float64}


def test_sql_joins_local_file(lake, tmp_path):
    (path := tmp_path / "subset.csv").write_text("smiles,stock\nc1ccsc1,5\n")
    assert "thiophene" in run_command("sql", lake, f"SELECT molecule_id FROM molecules JOIN '{path}' USING (smiles)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["DELETE FROM molecules"], "Only one SELECT"),
        (["SELECT 1; COPY molecules TO 'x.csv'"], "Only one SELECT"),
        (["SELECT 1; SELECT 2"], "Only one SELECT"),
        ([""], "Only one SELECT"),
        (["SELECT smile FROM molecules"], "smile"),
        (["FROM molecule"], "The tables are"),
        (["SELEC 1"], "syntax"),
        (["SELECT smiles::INT FROM molecules"], "convert"),
        (["FROM 'missing.csv'"], "missing.csv"),
        (["FROM enable_logging()"], "enable_logging is not allowed"),
        (["FROM molecules WHERE has_substructure(smiles, '[[')"], "SMARTS"),
        (["FROM molecules", "--at", "molecules=9"], "no version 9"),
        (["FROM molecules", "--at", f"molecules={10**30}"], "no version 1000"),
        (["FROM molecules", "--at", "molecule=1"], "no table molecule"),
        (["FROM molecules", "--at", "molecules"], "TABLE=VERSION"),
    ],
)
def test_sql_explains_invalid_query(lake, arguments, message):
    with pytest.raises(InputError, match=message):
        run_command("sql", lake, *arguments)


def test_sql_explains_vacuumed_version(tmp_path):
    lake = create_lake(tmp_path)
    assert "molecules" in run_command("maintain", lake, "--keep-hours", 0)
    with pytest.raises(InputError, match="Version 1 of the table molecules is no longer readable"):
        run_command("sql", lake, "FROM molecules", "--at", "molecules=1")


@pytest.mark.parametrize(
    "sql",
    [
        "FROM 'data.csv'",
        "FROM data.csv",
        'FROM "./data.csv"',
        "FROM read_text('data.csv')",
        "FROM glob('*')",
        "DESCRIBE 'data.csv'",
        "WITH a AS (FROM 'data.csv') SELECT (SELECT count(*) FROM a)",
        "FROM query('FROM ''data.csv''')",
        "FROM query_table('data.csv')",
        "SELECT json_serialize_plan('FROM ''data.csv''')",
        "FROM molecules LEFT JOIN enable_profiling(format = 'json', save_location = 'data.csv') ON true",
        "FROM system.main.enable_logging(storage = 'file', storage_path = 'log')",
    ],
)
def test_session_rejects_file_access(lake, tmp_path, monkeypatch, sql):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "data.csv").write_text("smiles\nC\n")
    with SqlSession(lake) as session:
        with pytest.raises(InputError, match="lake's tables"):
            session.query(sql)
        session.query("FROM molecules")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "smiles\nC\n"


def test_session_allows_pure_table_functions(lake):
    with SqlSession(lake) as session:
        assert session.query("FROM molecules, range(3), unnest([1, 2]) WHERE smiles <> 'data.csv'").height == 12


def test_status_shows_running_step_and_maintain_defers_to_it(lake, monkeypatch):
    monkeypatch.setattr(heartbeats, "_HEARTBEAT_INTERVAL_S", 0.01)
    with heartbeats.HeartbeatPublisher(
        lake, lambda: heartbeats.Heartbeat("job", "label", 30, 10, 100, 0.5, 80, time.time())
    ):
        while not heartbeats.list_running_steps(lake):
            time.sleep(0.01)
        assert "0:02:00" in run_command("status", lake)
        with pytest.raises(InputError, match="A job is running"):
            run_command("maintain", lake, "--keep-hours", 0)
    assert not heartbeats.list_running_steps(lake)


def test_open_does_not_create_missing_lake(tmp_path):
    with pytest.raises(InputError, match="no lake"):
        Lake.open(tmp_path / "missing")
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("run[1]", r"contains \["), ("a|b", r"contains \|"), ("file/lake", "created")]
)
def test_create_explains_unusable_location(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        Lake.create(tmp_path / name)
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_from_location_rejects_credentials_without_showing_them():
    with pytest.raises(InputError, match="environment") as error:
        Lake.from_location("s3://name:hunter2@bucket/lake")
    assert "hunter2" not in str(error.value)
