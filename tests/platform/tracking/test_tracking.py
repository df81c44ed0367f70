import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from ocnet.errors import InputError
from ocplatform.tracking.lineage import get_origin, list_ancestry
from ocplatform.tracking.packaging import build_requirement
from ocplatform.tracking.registry import list_current_models, locate_model, resolve_model
from ocplatform.tracking.runs import RunPlan, TableInput, find_trained_model, start_run
from ocplatform.tracking.store import TrackingStore, redact_credentials

PLAN = RunPlan("pretrain", "encoder", {"loop": {"epochs": 2}}, "rows", [TableInput("features", "/lake/features", 0)])


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    """Shared, because creating MLflow's tables takes longer than any of these tests."""
    tracking = TrackingStore.from_lake(tmp_path_factory.mktemp("store"))
    tracking.create_experiment()
    return tracking.lake_uri


@pytest.fixture
def tracking(empty_store, tmp_path):
    return TrackingStore.from_lake(shutil.copytree(empty_store, tmp_path / "lake"))


@pytest.fixture
def register_plan(tmp_path):
    def register_placeholder(tracking, plan):
        directory = tmp_path / plan.fingerprint
        directory.mkdir(exist_ok=True)
        (directory / "model.json").write_text(plan.fingerprint)
        with start_run(tracking, plan) as run:
            return run.register(directory)

    return register_placeholder


def test_fingerprint_changes_only_with_weights(tracking, register_plan):
    assert find_trained_model(tracking, PLAN) is None
    model = register_plan(tracking, PLAN)
    equivalent = replace(PLAN, inputs=[TableInput("features", "/lake/features", 7)], job_text="{}", device="cuda")
    assert find_trained_model(tracking, equivalent) == model
    for change in ({"rows_digest": "more rows"}, {"settings": {"loop": {"epochs": 3}}}, {"parent": model}):
        assert find_trained_model(tracking, replace(PLAN, **change)) is None


def test_current_alias_follows_last_run(tracking, register_plan):
    first, second = register_plan(tracking, PLAN), register_plan(tracking, replace(PLAN, rows_digest="more rows"))
    assert resolve_model("models:/encoder", tracking) == second
    find_trained_model(tracking, PLAN)
    assert resolve_model("models:/encoder", tracking) == resolve_model("models:/encoder/1", tracking) == first
    assert resolve_model("models:/encoder/latest", tracking) == second
    assert list_current_models(tracking) == [first]


def test_start_run_reopens_interrupted_run(tracking):
    with pytest.raises(KeyboardInterrupt), start_run(tracking, PLAN) as first:
        first.log({"train_loss": 3.0, "MAE of λ (nm)": 1.0}, 1)
        first.log({"train_loss": 2.5}, 2)
        raise KeyboardInterrupt
    assert tracking.client.get_run(first.id).info.status == "KILLED"
    assert find_trained_model(tracking, PLAN) is None
    with start_run(tracking, PLAN) as second:
        second.log({"train_loss": 2.0}, 2)
    assert second.id == first.id
    assert second.get_metric_curve("train_loss") == {1: 3.0, 2: 2.0}


def test_lineage_lists_parents_versions_job_and_code(tracking, register_plan, ocnet_command):
    parent = register_plan(tracking, PLAN)
    plan = RunPlan("tune", "gap", {}, "rows", [TableInput("labels", "/lake/labels", 4)], parent, "steps: {tune: {}}")
    child_origin, parent_origin = list_ancestry(register_plan(tracking, plan))
    assert (child_origin.parent, parent_origin.parent) == (parent, None)
    assert parent_origin.inputs == [TableInput("features", f"{tracking.lake_uri}/features", 0)]
    assert Path(child_origin.job_file).read_text() == plan.job_text

    by_name, by_directory = (ocnet_command("lineage", model) for model in ("gap", plan.fingerprint))
    assert by_name == by_directory
    for expected in ("models:/gap/1", "labels, version 4", "models:/encoder/1", "features, version 0", "ocnet 0."):
        assert expected in by_name[1]


def test_copied_lake_never_touches_original(tracking, register_plan, tmp_path):
    register_plan(tracking, PLAN)
    copy = TrackingStore.from_lake(shutil.copytree(tracking.lake_uri, tmp_path / "a copy"))
    shutil.rmtree(tracking.lake_uri)
    assert Path(locate_model("models:/encoder", copy), "model.json").read_text() == PLAN.fingerprint
    plan = replace(PLAN, rows_digest="more rows")
    assert Path(register_plan(copy, plan).get_location(), "model.json").read_text() == plan.fingerprint
    assert not Path(tracking.lake_uri).exists()


def test_run_stores_no_credentials(tracking, register_plan):
    url = "https://me:hunter2@host/dyes.csv?X-Amz-Signature=hunter2"
    plan = RunPlan("tune", "m", {"file": url}, "rows", [TableInput("labels", url, 1)], None, f"path: {url}")
    register_plan(tracking, plan)
    stored = b"".join(path.read_bytes() for path in Path(tracking.lake_uri).rglob("*") if path.is_file())
    assert b"https://host/dyes.csv" in stored
    assert b"hunter2" not in stored
    assert "hunter2" not in repr(TrackingStore.from_lake("lake", url))
    assert redact_credentials("C[C@H](N)O in models:/m@best") == "C[C@H](N)O in models:/m@best"


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": "file:///opt/ocnet", "dir_info": {}}, "ocnet @ file:///opt/ocnet"),
        (
            {"url": "https://me:key@host/ocnet.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "ocnet @ git+https://host/ocnet.git@abc",
        ),
    ],
)
def test_build_requirement_names_installation_source(origin, expected):
    assert build_requirement(json.dumps(origin)) == expected


def test_registered_model_does_not_require_ocnet_from_index(tracking, register_plan):
    directory = tracking.get_local_artifact_directory(register_plan(tracking, PLAN).run_id)
    requirements = (directory / "model/requirements.txt").read_text().splitlines()
    assert [line.partition("://")[0] for line in requirements if "ocnet" in line] == ["ocnet @ file"]


@pytest.mark.parametrize("reference", ["models:/encodr", "models:/encoder/9", "models:/encoder@best"])
def test_resolve_model_lists_available_models_on_error(tracking, register_plan, reference):
    register_plan(tracking, PLAN)
    with pytest.raises(InputError, match="found: models:/encoder/1"):
        resolve_model(reference, tracking)


def test_lookup_and_validation_create_no_store(tmp_path):
    tracking = TrackingStore.from_lake(tmp_path)
    tracking.validate_writable()
    with pytest.raises(InputError, match="found: none"):
        resolve_model("models:/encoder", tracking)
    assert not list(tmp_path.iterdir())


def test_corrupt_database_raises_input_error(tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match="Cannot connect to MLflow"):
        resolve_model("models:/encoder", TrackingStore.from_lake(tmp_path))


@pytest.mark.slow
def test_tracking_server_stores_all_artifacts(register_plan, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (server_directory := tmp_path / "server").mkdir()
    command = ["-m", "mlflow", "server", "--backend-store-uri=sqlite:///mlflow.db", f"--port={port}", "--workers=1"]
    with subprocess.Popen([sys.executable, *command], cwd=server_directory, start_new_session=True) as server:
        try:
            tracking = TrackingStore.from_lake(tmp_path / "lake", f"http://127.0.0.1:{port}")
            while server.poll() is None and not is_reachable(f"{tracking.uri}/health"):
                time.sleep(0.5)
            model = register_plan(tracking, replace(PLAN, job_text="steps: {}"))
            assert find_trained_model(tracking, PLAN) == model
            assert list_current_models(tracking) == [model]
            assert get_origin(model).inputs == PLAN.inputs
            assert get_origin(model).job_file.endswith("/job.yaml")
            assert Path(locate_model("models:/encoder@current", tracking), "model.json").read_text() == PLAN.fingerprint
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert not (tmp_path / "lake").exists()


def is_reachable(url):
    try:
        with urlopen(url, timeout=5):
            return True
    except OSError:
        return False
