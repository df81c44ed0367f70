"""fixtures/trained-lake-v1.zip was written by OCNet 0.1.0: a job, its inputs, and a lake with three models.

The expected values are those that the same release gave. The lake is unpacked at a new path, as after a move.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

import ocnet
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import load_job
from ocplatform.jobs.runner import run_step
from ocplatform.lake.store import Lake
from ocplatform.stages.registry import STAGES
from ocplatform.tracking.registry import list_models, resolve_model
from ocplatform.tracking.store import TrackingStore
from ocplatform.training.finetuning import FinetuneRequest

SMILES = "CC=Cc1ccccc1"


@pytest.fixture
def tracking(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/trained-lake-v1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return TrackingStore.from_lake("lake")


def list_data_files(lake):
    names = "molecules", "measurements", "structures", "labels", "features"
    return {path for name in names for path in lake.list_data_files(name, lake.load_table(name))}


def test_released_job_computes_and_trains_nothing(tracking, monkeypatch):
    monkeypatch.delattr(FinetuneRequest, "prepare")
    job, lake = load_job("job.yaml", STAGES), Lake.open("lake")
    data_files, results = list_data_files(lake), []
    for step, stage in job.steps.items():
        if getattr(stage, "algorithm_version", 1) > 1:
            continue  # A changed algorithm recomputes its rows by design.
        context = StepContext.from_job(job, step, lake, SerialPool())  # This pool cannot start Ray.
        run_step(context)
        results.append(context.progress.result)
    expected_uris = ["models:/pretrain/1", "models:/finetune/1", "models:/tune/1"]
    assert results[-3:] == [model.uri for model in list_models(tracking)] == expected_uris
    assert list_data_files(lake) == data_files
    assert lake.query("SELECT count(*) FROM ledger WHERE stage IN ('ingest', 'label', 'features')").item() == 3 * 36


def test_read_commands_leave_moved_store_unchanged(tracking, ocnet_command, tmp_path):
    database = tracking.database_path.read_bytes()
    exit_code, lineage, _ = ocnet_command("lineage", "tune")
    assert exit_code == 0
    assert "models:/finetune/1" in lineage
    assert f"{tmp_path}/lake/measurements" in lineage
    assert f"{tmp_path}/lake/mlflow-artifacts" in lineage
    assert "289.8" in ocnet_command("predict", SMILES, "--model=models:/tune")[1]
    assert tracking.database_path.read_bytes() == database


def test_lineage_without_argument_lists_models(tracking, ocnet_command):
    _, _, *rows = (line.split() for line in ocnet_command("lineage")[1].splitlines())
    assert [row[0] for row in rows] == ["models:/pretrain/1", "models:/finetune/1", "models:/tune/1"]
    assert rows[-1][-2:] == ["models:/finetune/1", "dyes.csv"]
    assert "No model is registered" in ocnet_command("lineage", "--lake=elsewhere")[2]


def test_python_api_resolves_model_uri(tracking, monkeypatch):
    assert ocnet.predict(SMILES, "models:/tune", workers=1)["absorption_nm"][0] == pytest.approx(289.79, abs=0.011)
    monkeypatch.setenv("OCNET_LAKE", "elsewhere")
    with pytest.raises(ocnet.InputError, match=r"not registered in .*elsewhere"):
        ocnet.predict(SMILES, "models:/tune", workers=1)


def test_out_copies_model_and_protects_other_directories(tracking, tmp_path):
    job = load_job("job.yaml", STAGES, ["tune.out=exported", "pretrain.out=lake"])
    run_step(StepContext.from_job(job, "tune", Lake.open("lake"), SerialPool()))
    assert resolve_model("exported", tracking).digest == resolve_model("models:/tune/1", tracking).digest
    with pytest.raises(ocnet.InputError, match="`out` must be"):
        job.steps["pretrain"].validate_inputs()


@pytest.mark.slow
def test_mlflow_serve_answers_valid_json_with_failed_row(tracking, ocnet_command):
    assert ocnet_command("maintain")[0] == 0
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["mlflow", "models", "serve", "--model-uri=models:/tune@current", "--env-manager=local"]
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking.store_uri, "PATH": search_path}
    body = json.dumps({"dataframe_records": [{"smiles": SMILES}, {"smiles": "C1CC"}]}).encode()
    request = Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    with subprocess.Popen(
        [*command, "--host=127.0.0.1", f"--port={port}"], env=environment, start_new_session=True
    ) as server:
        try:
            text = None
            while text is None:
                assert server.poll() is None
                time.sleep(1)
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    text = urlopen(request, timeout=300).read()
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    valid_row, failed_row = json.loads(text, parse_constant=pytest.fail)["predictions"]
    assert valid_row["absorption_nm"] == pytest.approx(289.79, abs=0.011)
    assert failed_row["absorption_nm"] is None
    assert failed_row["status"] != "ok"


def test_released_models_load_in_mlflow_after_maintain(tracking, ocnet_command):
    assert ocnet_command("maintain")[0] == 0
    import mlflow

    def predict_with(name):
        return mlflow.pyfunc.load_model(tracking.client.get_model_version_download_uri(name, "1")).predict([SMILES])

    columns = ["absorption_nm", "absorption_nm_lo", "absorption_nm_hi"]
    assert predict_with("tune").loc[0, columns].tolist() == pytest.approx([289.79, 285.96, 293.73], abs=0.011)
    # These two read GFN2 values, which depend on the convergence of the SCF.
    assert predict_with("finetune").loc[0, columns].tolist() == pytest.approx([288.18, 283.96, 292.52], abs=0.3)
    assert predict_with("pretrain")["embedding"][0][:3] == pytest.approx([0.8082, 0.2819, 0.3436], abs=0.02)
