"""A tiny demo through every stage, the README, the tutorials, and every Python example in the docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable

REPOSITORY = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(str(path.relative_to(REPOSITORY)) for path in (REPOSITORY / "docs").rglob("*.md"))]
MOLECULES = "name,smiles\nthiophene,c1ccsc1\nunclosed ring,c1ccc\nunsupported element,Cl[Ti](Cl)(Cl)Cl\n"
TINY_DEMO_OVERRIDES = [
    "generate.count=24",
    "generate.max_heavy_atoms=14",
    "complexes.count=1",
    "label_dft.basis=sto-3g",
    "films.select=SELECT molecule_id FROM origins WHERE name = 'thiophene'",
    "films.duration_ps=5",
    "couple_dft.select=SELECT dimer_id FROM dimers ORDER BY distance_angstrom LIMIT 1",
    "mobility.hops=1000000",
    "mobility.temperatures_k=[600]",  # At 300 K, a 5 ps film is too disordered to converge in that many hops.
    "pretrain.stage_1.epochs=1",
    "pretrain.stage_2.epochs=1",
    "tune.trials=2",
    "tune.epochs=2",
]


def run_command(directory, *command):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_T"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, f"{command}\n{process.stdout}\n{process.stderr}"
    return process.stdout


def read_code_blocks(page, *languages):
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)


def link_examples(directory):
    if not (directory / "examples").exists():
        (directory / "examples").symlink_to(REPOSITORY / "examples")


def run_tutorial(page, directory):
    """Run the `sh` and `python` blocks of `page`. Its `shell` blocks install software or start servers."""
    link_examples(directory)
    interpreters = {"sh": ("bash", "-ec"), "python": ("python", "-c")}
    blocks = read_code_blocks(page, *interpreters)
    return "".join(run_command(directory, *interpreters[language], code) for language, code in blocks)


def run_tiny_demo(directory):
    overrides = [*TINY_DEMO_OVERRIDES, f"ingest.path={directory / 'molecules.csv'}"]
    return run_command(directory, "ocnet", "run", "demo", *(f"--set={override}" for override in overrides))


def list_table_uris(directory):
    return {log.parent.name: str(log.parent) for log in (directory / "lake").glob("*/_delta_log")}


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    (directory / "molecules.csv").write_text(MOLECULES)
    run_tiny_demo(directory)
    return directory


def test_demo_fills_tables_that_polars_opens(demo_directory):
    tables = {name: pl.read_delta(uri) for name, uri in list_table_uris(demo_directory).items()}
    filled = {name for name, rows in tables.items() if rows.height}
    assert filled >= {"molecules", "structures", "labels", "films", "dimers", "couplings", "mobilities", "features"}
    assert tables["predictions"]["molecule_id"].n_unique() >= 25
    assert tables["labels"]["method"].n_unique() == tables["couplings"]["method"].n_unique() == 2
    assert tables["mobilities"]["mobility_cm2_vs"].min() > 0
    assert {"ingest", "label"} <= set(tables["failures"]["stage"])
    assert (demo_directory / "lake" / "report.html").is_file()


def test_demo_rerun_changes_no_table_and_trains_nothing(demo_directory):
    def get_state():
        versions = {name: DeltaTable(uri).version() for name, uri in list_table_uris(demo_directory).items()}
        return versions, run_command(demo_directory, "ocnet", "lineage", "tune")

    previous_state = get_state()
    run_tiny_demo(demo_directory)
    assert get_state() == previous_state


def test_analyst_tutorial_runs(demo_directory):
    assert "models:/pretrain/1" in run_tutorial("docs/tutorials/analyst.md", demo_directory)
    assert "c1ccsc1" in pl.read_csv(demo_directory / "thiophenes.csv")["smiles"]


def test_readme_runs(tmp_path):
    assert "emission_nm" in run_tutorial("README.md", tmp_path)


def test_chemist_tutorial_runs(tmp_path):
    assert "hole_mobility_cm2_vs" in run_tutorial("docs/tutorials/chemist.md", tmp_path)
    assert pl.read_csv(tmp_path / "predicted.csv")["status"].to_list() == ["ok"] * 32


@pytest.mark.slow
def test_ml_engineer_tutorial_runs(tmp_path):
    run_tutorial("docs/tutorials/ml-engineer.md", tmp_path)
    assert pl.read_csv(tmp_path / "predicted.csv")["s0s1_ev"].is_between(0.5, 8).all()


@pytest.mark.slow
def test_platform_engineer_tutorial_runs(tmp_path):
    run_tutorial("docs/tutorials/platform-engineer.md", tmp_path)
    assert pl.read_delta(str(tmp_path / "small_lake" / "molecules")).height == 20


ALREADY_RUN_PAGES = {"README.md", "docs/tutorials/analyst.md", "docs/tutorials/chemist.md"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in ALREADY_RUN_PAGES and read_code_blocks(page, "python")]
)
def test_python_examples_run(page, request, tmp_path):
    """A page's blocks form one script. One that mentions a lake or a registered model runs beside the demo's lake."""
    script = "\n".join(code for _, code in read_code_blocks(page, "python"))
    directory = request.getfixturevalue("demo_directory") if re.search("lake|models:/", script) else tmp_path
    link_examples(directory)
    run_command(directory, "python", "-c", script)
