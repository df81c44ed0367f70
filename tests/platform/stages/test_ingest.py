"""`ingest` stores each usable value, follows its file, and leaves other projects' sets alone."""

import shutil

import polars as pl
import pytest
import yaml

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.chem.polymers import parse_repeat_unit
from ocnet.errors import InputError
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.job import load_job
from ocplatform.jobs.runner import run_step
from ocplatform.jobs.validation import create_validated_contexts
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.retirement import retire_stale_rows
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import SETS
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, ORIGINS, STRUCTURES
from ocplatform.lake.tables.predictions import PREDICTIONS, SHORTLISTS
from ocplatform.lake.tables.transport import COUPLINGS, MOBILITIES
from ocplatform.stages import ingest
from ocplatform.stages.registry import STAGES

DYES = """name;SMILES;Solvent;Absorption max (nm);note
benzene;c1ccccc1;hexane;254,5;a
again;C1=CC=CC=C1;c1ccccc1;261;b
thiophene;c1ccsc1;MeCN;231 (sh);c
broken;c1ccc;water;300;d
furan;c1ccoc1;moonshine;208;e
salt;C[n+]1ccccc1.[I-];C[n+]1ccccc1.[I-];259;f
"""
INGEST = {"ingest": {"path": "dyes.csv"}}


def run_job(lake, directory, files, steps=INGEST):
    """Write `files` and a job of `steps` to `directory`, run it, and return the context of its last step."""
    directory.mkdir(exist_ok=True)
    for name, text in (files | {"job.yaml": yaml.safe_dump({"steps": steps}, sort_keys=False)}).items():
        (directory / name).write_text(text)
    job = load_job(directory / "job.yaml", STAGES)
    for context in create_validated_contexts(job, (), lake, SerialPool(), None, False):
        run_step(context)
    return context


def build_files(gap_ev, smiles="c1ccsc1", name="dyes.csv"):
    return {name: f"smiles,gap_ev\n{smiles},{gap_ev}\n"}


def list_values(lake):
    return sorted(lake.query("FROM measurements")["value"])


def test_ingest_stores_valid_values_and_reports_invalid_ones(lake, tmp_path):
    run_job(lake, tmp_path, {"dyes.csv": DYES})
    assert sorted(lake.query("FROM molecules")["smiles"]) == ["C[n+]1ccccc1", "c1ccccc1", "c1ccoc1", "c1ccsc1"]
    assert lake.query("SELECT position, property, value, solvent FROM measurements ORDER BY 1").rows() == [
        (1, "absorption_nm", 254.5, "CCCCCC"),
        (2, "absorption_nm", 261.0, "film"),
        (6, "absorption_nm", 259.0, "film"),
    ]
    reasons = dict(lake.query("SELECT item, reason FROM failures").rows())
    assert sorted(reasons) == ["dyes row 3", "dyes row 4", "dyes row 5"]
    assert "231 (sh)" in reasons["dyes row 3"] and "moonshine" in reasons["dyes row 5"]
    assert lake.query("SELECT fields->>'note' FROM origins WHERE name = 'thiophene'").item() == "c"


@pytest.mark.parametrize(
    ("text", "expected", "problem"),
    [
        ("smiles,PLQY (%)\nC=C,0.5\nC=CC,78\nC=CCC,140", [("plqy", 0.005), ("plqy", 0.78)], "physical range"),
        ("smiles;plqy;gap_ev\nC=C;78%;3,780\nC=CC;0,5;<3", [("plqy", 0.5), ("plqy", 0.78), ("gap_ev", 3.78)], "<3"),
        ("smiles,Emission (eV),solvent\nC=C,2.5,n/a\nC=CC,450,NaN", [("emission_nm", 495.937)], "physical range"),
        ("smiles,yield,label\nC=C,<5,1a\nC=CC,>90 ,2b\nC=CCC,40,3", [("yield", 40)], "'<5'"),
        ("smiles,plqy\nC=C,low\nC=CC,high\nC=CCC,0.5", [("plqy", 0.5)], "'low'"),
        ("smiles,PLQY (%),plqy\nC=C,78,0.7\nC=CC,x,", [("plqy", 0.7), ("PLQY (%)", 78)], "'x'"),
    ],
)
def test_ingest_converts_units_and_reports_unread_cells(lake, tmp_path, text, expected, problem):
    run_job(lake, tmp_path, {"dyes.csv": text})
    assert lake.query("SELECT property, round(value, 3) FROM measurements ORDER BY 2").rows() == expected
    assert problem in " ".join(lake.query("FROM failures")["reason"])


def test_ingest_stores_components_groups_and_polymers(lake, tmp_path):
    text = "donor,acceptor,doi,PCE (%)\n*c1ccc(*)s1,C1=CC=CC=C1,10.1/a,5.5\nC=C,broken,10.1/b,1\n"
    steps = {"ingest": {"path": "cells.csv", "smiles_column": ["donor", "acceptor"], "group_column": "doi"}}
    run_job(lake, tmp_path, {"cells.csv": text}, steps)
    columns = "smiles, components->>'donor', components->>'acceptor', split_group, property, value"
    [(smiles, donor, *others)] = lake.query(
        f"SELECT {columns} FROM measurements JOIN molecules USING (molecule_id)"
    ).rows()
    assert smiles == donor == parse_repeat_unit("c1(*)sc(*)cc1").smiles
    assert others == ["c1ccccc1", "10.1/a", "pce_percent", 5.5]
    assert lake.query("SELECT item FROM failures").item() == "cells row 2"


def test_ingest_replaces_set_when_file_changes_and_changes_back(lake, tmp_path):
    for value, extra_row in ((1.0, "broken,5\n"), (2.0, ""), (1.0, "broken,5\n")):
        run_job(
            lake,
            tmp_path,
            {"it's.csv": f"smiles,gap_ev\nc1ccsc1,{value}\n{extra_row}"},
            {"ingest": {"path": "it's.csv"}},
        )
        assert list_values(lake) == [value]
        assert lake.query("FROM failures").height == bool(extra_row)


def test_ingest_replaces_set_when_path_or_step_name_changes(lake, tmp_path):
    run_job(lake, tmp_path, build_files(1))
    run_job(lake, tmp_path, build_files(2, name="dyes_v2.csv"), {"ingest": {"path": "dyes_v2.csv"}})
    assert list_values(lake) == [2]
    run_job(lake, tmp_path, build_files(3, name="dyes_v2.csv"), {"renamed": {"stage": "ingest", "path": "dyes_v2.csv"}})
    assert list_values(lake) == [3]


def test_ingest_keeps_set_when_new_file_is_unreadable(lake, tmp_path):
    run_job(lake, tmp_path, build_files(1))
    with pytest.raises(InputError, match="SMILES"):
        run_job(lake, tmp_path, {"dyes.csv": "a,b\n1,2\n"})
    assert not run_job(lake, tmp_path, build_files(1)).progress.processed_count
    assert list_values(lake) == [1]


def test_projects_with_same_file_names_share_lake(lake, tmp_path):
    run_job(lake, tmp_path / "alice", build_files(1))
    assert not run_job(lake, tmp_path / "bob", build_files(1)).progress.processed_count
    assert list_values(lake) == [1]
    context = run_job(lake, tmp_path / "bob", build_files(2, "c1ccoc1"))
    assert list_values(lake) == [1, 2]
    assert lake.query(context.stage.build_view_sql(context))["molecule_id"].to_list() == [parse_smiles("c1ccoc1").id]
    run_job(lake, tmp_path / "alice", build_files(3))
    assert list_values(lake) == [2, 3]


def test_project_moved_with_its_lake_replaces_its_set(tmp_path):
    run_job(Lake.create(tmp_path / "old/lake"), tmp_path / "old", build_files(1))
    (tmp_path / "old").rename(tmp_path / "new")
    run_job(lake := Lake.open(tmp_path / "new/lake"), tmp_path / "new", build_files(2))
    assert list_values(lake) == [2]


def test_ingest_requires_project_if_earlier_directory_is_missing(lake, tmp_path):
    """Each `ray job submit` uploads the working directory to a new path."""
    run_job(lake, tmp_path / "upload1", build_files(1))
    shutil.rmtree(tmp_path / "upload1")
    assert not run_job(lake, tmp_path / "upload2", build_files(1)).progress.processed_count
    project = lake.query("SELECT project FROM sets").item()
    with pytest.raises(InputError, match=f"`project: {project}`"):
        run_job(lake, tmp_path / "upload3", build_files(2))
    run_job(lake, tmp_path / "upload3", build_files(2), {"ingest": {"path": "dyes.csv", "project": "other"}})
    assert list_values(lake) == [1, 2]
    run_job(lake, tmp_path / "upload4", build_files(3), {"ingest": {"path": "dyes.csv", "project": project}})
    assert list_values(lake) == [2, 3]


def test_ingest_replaces_set_from_before_table_of_sets(lake, tmp_path):
    run_job(lake, tmp_path, build_files(1))
    LakeWriter(lake).delete(SETS, "true")
    run_job(lake, tmp_path, build_files(2))
    assert list_values(lake) == [2]


def test_newer_reader_replaces_set_only_if_rows_differ(lake, tmp_path, monkeypatch):
    run_job(lake, tmp_path, build_files(1))
    monkeypatch.setattr(ingest, "READER_VERSION", 100)
    assert not run_job(lake, tmp_path, {}).progress.processed_count
    lake.load_table("measurements").update({"value": "78"})  # As if the older reader had misread the cell.
    monkeypatch.setattr(ingest, "READER_VERSION", 101)
    run_job(lake, tmp_path, {})
    assert list_values(lake) == [1]


def add_derived_rows(lake, smiles):
    """Add one row that derives from the molecule `smiles` to each table, and two to `features`."""
    key = {"molecule_id": parse_smiles(smiles).id, "method": "m"}
    structure, film, dimer = ({f"{name}_id": f"{name} {smiles}"} for name in ("structure", "film", "dimer"))
    sources = [structure["structure_id"], dimer["dimer_id"]]
    LakeWriter(lake).add(
        {
            STRUCTURES: [key | structure],
            LABELS: [key | structure | {"gap_ev": 2.5, "atom_charge": [0.25, -0.25]}],
            FEATURES: [{"feature_id": source_id, "source_id": source_id, "bonds": [0, 1]} for source_id in sources],
            PREDICTIONS: [key | {"property": "gap_ev"}],
            SHORTLISTS: [key | {"job": "job", "step": smiles, "edition": 1, "rank": 1}],
            FILMS: [key | film],
            DIMERS: [film | dimer],
            COUPLINGS: [film | dimer | {"method": "m"}],
            MOBILITIES: [key | film | {"mobility_id": smiles}],
        }
    )


def read_derived_tables(lake):
    tables = (MOLECULES, STRUCTURES, LABELS, FEATURES, PREDICTIONS, FILMS, DIMERS, COUPLINGS, MOBILITIES)
    return {table.name: pl.read_delta(lake.get_table_uri(table.name)).sort(table.key) for table in tables}


def test_deleted_row_retires_derived_rows_until_it_returns(lake, tmp_path):
    both = {"dyes.csv": "smiles\nc1ccsc1\nc1ccoc1\n"}
    run_job(lake, tmp_path, both)
    add_derived_rows(lake, "c1ccsc1")
    thiophene_rows = read_derived_tables(lake)
    add_derived_rows(lake, "c1ccoc1")
    all_rows = read_derived_tables(lake)

    run_job(lake, tmp_path, {"dyes.csv": "smiles\nc1ccsc1\n"})
    thiophene_rows["molecules"] = thiophene_rows["molecules"].filter(smiles="c1ccsc1")
    for name, rows in read_derived_tables(lake).items():
        assert rows.equals(thiophene_rows[name]), name
    assert lake.query("SELECT step FROM shortlists").item() == "c1ccsc1"
    assert lake.query("SELECT structure_id FROM retired_labels").item() == "structure c1ccoc1"

    run_job(lake, tmp_path, both)
    for name, rows in read_derived_tables(lake).items():
        assert rows.equals(all_rows[name]), name
        assert lake.query(f"FROM retired_{name}").is_empty()


def test_retirement_spares_molecules_of_other_sets_and_resumes_after_crash(lake, tmp_path, monkeypatch):
    molecules = [{"molecule_id": "shared"}, {"molecule_id": "deleted"}, {"molecule_id": "generated", "family": "fused"}]
    LakeWriter(lake).add({MOLECULES: molecules, ORIGINS: [{"molecule_id": "shared", "set_id": "other", "position": 1}]})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("deltalake.DeltaTable.delete", lambda *_: 1 / 0)
        retire_stale_rows(LakeWriter(lake))
    retire_stale_rows(LakeWriter(lake))
    assert sorted(lake.query("FROM molecules")["molecule_id"]) == ["generated", "shared"]
    assert lake.query("SELECT molecule_id FROM retired_molecules").item() == "deleted"


def format_xyz(scale):
    molecule = parse_smiles("c1ccsc1")
    atoms = zip(molecule.graph.GetAtoms(), scale * embed(molecule).positions_angstrom, strict=True)
    return "9\n\n" + "".join(f"{atom.GetSymbol()} {x} {y} {z}\n" for atom, (x, y, z) in atoms)


def test_corrected_geometry_leaves_one_label(lake, tmp_path):
    steps = {"ingest": {"path": "ring.xyz"}, "label": {"level": "fast"}}
    gaps_ev, processed_counts = [], []
    for scale in (1.03, 1.0, 1.03):
        context = run_job(lake, tmp_path, {"ring.xyz": format_xyz(scale)}, steps)
        processed_counts.append(context.progress.processed_count)
        gaps_ev.append(lake.query("SELECT gap_ev FROM labels").item())
        assert lake.query("FROM structures").height == 2
    assert processed_counts == [1, 1, 0]
    assert gaps_ev[0] == gaps_ev[2] < gaps_ev[1]
