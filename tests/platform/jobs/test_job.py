import socket
from pkgutil import resolve_name

import pytest
from typer.testing import CliRunner

from ocnet.errors import InputError
from ocplatform.cli.main import app
from ocplatform.jobs.job import load_job
from ocplatform.stages.registry import STAGES


@pytest.fixture
def write_job(tmp_path):
    def write_file(text):
        (tmp_path / "job.yaml").write_text(text)
        return tmp_path / "job.yaml"

    return write_file


def run_command(*arguments):
    return CliRunner().invoke(app, ["run", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: {label: {levle: xtb}}", "step label: unknown key 'levle'. Did you mean 'level'"),
        ("steps: {label: {resources: {cpu: 2}}}", "'resources.cpu'. Did you mean 'resources.cpus'"),
        ("steps: {label: {settings: {level: xtb}, colour: red}}", "unknown key"),
        ("steps: {label: {level: best}}", "level: .*'best'"),
        ("steps: {lable: }", "unknown stage 'lable'. Did you mean 'label'"),
        ("steps: {label: fast}", "expected settings"),
        ("steps: {ingest: }", "path is required"),
        ("steps: {ingest: {path: gone.csv}}", "no file .*gone.csv"),
        ("steps: {generate: {count: 0}}", "count: "),
        ("steps: {generate: {count: 5, select: FROM molecules}}", "no inputs to select"),
        ("steps: {generate: {count: 5}, label: {select: SELECT molecule_id FROM lables}}", "step label: .*lables"),
        ("steps: {label: {select: SELECT smiles FROM molecules}}", "must return molecule_id"),
        ("steps:\n  label: {level: fast}\n  label: {level: xtb}", "'label' is given twice"),
        ("steps: {label: }\nlake: here", "unknown key 'lake'"),
        ("stpes: {label: }", "needs `steps:`.*stpes"),
        ("steps: {ingest: {path: ~no_such_user/a.csv}}", "home directory"),
        ("steps: {label: {time_limit_s: 1.0e+12}}", "time_limit_s: "),
        ("steps: {generate: {count: 5, name: 2031-04-31}}", "not a valid timestamp"),
        ("steps: {generate: {count: 5, min_heavy_atoms: 2, max_heavy_atoms: 3}}", "heavy.atoms"),
        ("steps: {label: {resources: {gpus: 1}}}", "cannot use a GPU"),
        ("steps: {films: {resources: {gpus: 1.5}}}", "whole number"),
        ("steps: [label]", "needs `steps:`"),
        ("", "needs `steps:`"),
        ("steps: {label: [", "not valid YAML"),
        ("steps: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_run_rejects_invalid_job_before_any_work(write_job, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        run_command(write_job(text), "--lake", tmp_path / "lake")
    assert not (tmp_path / "lake").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "lable"], "Did you mean 'label'"),
        (["--set", "lable.level=fast"], "Did you mean 'label'"),
        (["--set", "label.levle=fast"], "Did you mean 'level'"),
        (["--set", "level=fast"], "STEP.KEY=VALUE"),
        (["--address", "http://127.0.0.1:8265"], "ray job submit"),
    ],
)
def test_run_rejects_invalid_option(write_job, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_command(write_job("steps: {label: }"), "--lake", tmp_path / "lake", *options)


def test_load_job_override_does_not_change_aliased_step(write_job):
    path = write_job("steps: {first: &shared {stage: label, level: fast}, second: *shared}")
    job = load_job(path, STAGES, ["second.level=xtb", "second.resources.cpus=4"])
    assert [(step.settings.level, step.resources.cpus) for step in job.steps.values()] == [("fast", 1), ("xtb", 4)]
    assert load_job(write_job(job.text), STAGES).steps == job.steps


def test_load_job_resolves_path_relative_to_job_file(write_job, tmp_path):
    assert (
        load_job(write_job("steps: {ingest: {path: data/a.csv}}"), STAGES).steps["ingest"].path
        == tmp_path / "data/a.csv"
    )


def test_run_rejects_relative_lake_in_submitted_job(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(InputError, match="directory that Ray deletes"):
        run_command("demo")


@pytest.mark.parametrize("name", STAGES)
def test_stage_name_equals_registry_key(name):
    assert resolve_name(STAGES[name]).stage_name == name


def test_run_rejects_unwritable_lake_before_any_work(write_job, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be created"):
        run_command(write_job("steps: {generate: {count: 5}}"), "--lake", tmp_path / "file" / "lake")


def test_run_rejects_unreachable_tracking_server_before_any_work(write_job, tmp_path):
    path = write_job("steps: {generate: {count: 5}, finetune: {targets: [gap_ev]}}")
    with socket.socket() as closed_port, pytest.raises(InputError, match=r"step finetune: .*MLflow"):
        closed_port.bind(("127.0.0.1", 0))
        tracking_uri = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        run_command(path, "--lake", tmp_path / "lake", "--tracking-uri", tracking_uri)
    assert not (tmp_path / "lake").exists()
