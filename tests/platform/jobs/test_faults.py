"""Whole jobs under injected faults. Each test compares the final tables with those of a run without faults."""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from infra.local_cluster import LocalCluster
from ocplatform.lake.store import Lake
from ocplatform.report.status import summarize_running_steps
from ocplatform.stages.trial import try_step
from tests.platform.toy_stage import BatchedToyStage, ToyStage, add_molecules

REPOSITORY = Path(__file__).parents[3]
TOY_RUN = ["-m", "tests.platform.toy_stage", "run"]
# Runs without Ray, whose start would dominate the test, and commits after every unit.
SERIAL_DRIVER = """
import sys
from ocplatform.jobs import batching, runner
from ocplatform.lake.store import Lake
from ocplatform.stages.trial import try_step
from tests.platform.toy_stage import ToyStage

runner.COMMIT_INTERVAL_S = batching._MIN_BATCH_S = 0
try_step(ToyStage(sleep_s=0.1), Lake.open(sys.argv[1]))
"""


@pytest.fixture
def log_path(tmp_path):
    (tmp_path / "units.log").touch()
    return tmp_path / "units.log"


@pytest.fixture
def job_path(log_path):
    """A job whose units take a second each, until the file units.no_sleep exists."""
    log_path.with_name("job.yaml").write_text(f"steps: {{toy: {{sleep_s: 1, log_path: {log_path}}}}}")
    return str(log_path.with_name("job.yaml"))


def read_tables(lake):
    columns = {"structures": "*", "labels": "*", "failures": "item, kind, attempts", "ledger": "ok, attempt, rows"}
    return {table: lake.query(f"SELECT {names} FROM {table} ORDER BY ALL").rows() for table, names in columns.items()}


def assert_matches_reference_run(lake, directory, ok_count):
    reference = Lake.create(directory / "reference")
    add_molecules(reference, "crash", ok_count=ok_count)
    try_step(BatchedToyStage(), reference)
    assert read_tables(lake) == read_tables(reference)


def wait_until(condition, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.25)


def wait_for_commit(lake):
    version = lake.get_versions("labels").get("labels", 0)
    wait_until(lambda: lake.get_versions("labels").get("labels", 0) > version)


def read_last_worker_pid(log_path):
    return int(log_path.read_text().splitlines()[-1].split()[1])


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("kill_count", "ok_count"), [(2, 80), pytest.param(20, 400, marks=pytest.mark.slow)])
def test_killed_driver_resumes_from_last_commit(lake, tmp_path, kill_count, ok_count):
    add_molecules(lake, "crash", ok_count=ok_count)
    generator = random.Random(0)
    for _ in range(kill_count):
        with subprocess.Popen([sys.executable, "-c", SERIAL_DRIVER, lake.uri], cwd=REPOSITORY) as driver:
            try:
                wait_for_commit(lake)
                time.sleep(generator.uniform(0, 0.3))
                assert driver.poll() is None
            finally:
                driver.kill()
    assert 0 < try_step(BatchedToyStage(), lake).processed_count <= ok_count + 1 - kill_count
    assert_matches_reference_run(lake, tmp_path, ok_count)


@pytest.mark.slow
def test_sigint_and_sigkill_leave_no_process_and_lose_no_row(lake, job_path, tmp_path):
    add_molecules(lake, "crash", ok_count=60)
    command = [sys.executable, *TOY_RUN, job_path, "--lake", lake.uri, "--address", "local"]
    # After SIGKILL, Ray's two agents spend a minute trying to report it.
    for signal_number, timeout_s in ((signal.SIGINT, 30), (signal.SIGKILL, 100)):
        with psutil.Popen(command, cwd=REPOSITORY, stderr=subprocess.PIPE, text=True) as driver:
            wait_for_commit(lake)
            descendants = driver.children(recursive=True)
            driver.send_signal(signal_number)
            if signal_number == signal.SIGINT:
                assert driver.wait(30) == 130
                assert driver.stderr.read().startswith("Interrupted.")
        wait_until(lambda descendants=descendants: not any(map(is_alive, descendants)), timeout_s)
    try_step(ToyStage(), lake)
    assert_matches_reference_run(lake, tmp_path, ok_count=60)


@pytest.fixture
def cluster(monkeypatch):
    if not shutil.which("minio"):
        pytest.skip("needs the program minio")
    with tempfile.TemporaryDirectory(prefix="oc") as directory, LocalCluster(Path(directory)) as cluster:
        for name, value in cluster.credentials.items():
            monkeypatch.setenv(name, value)
        yield cluster


@pytest.mark.slow
def test_submitted_job_survives_loss_of_worker_node_and_store(cluster, job_path, log_path, tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    monkeypatch.setattr("ocplatform.jobs.runner.COMMIT_INTERVAL_S", 1)
    cluster.start_store()
    cluster.start_head()
    cluster.start_node("node1")
    lake = Lake.create(cluster.lake)
    add_molecules(lake, "crash", ok_count=400)
    with (tmp_path / "job.log").open("w") as output:
        submission = cluster.submit("python", *TOY_RUN, job_path, "--lake", lake.uri, stdout=output, stderr=output)
    wait_for_commit(lake)
    wait_until(lambda: any(summarize_running_steps(lake).to_dict().get("time_left", [])))

    worker = psutil.Process(read_last_worker_pid(log_path))
    assert worker in cluster.list_processes("node1")
    search_paths = worker.environ()["PYTHONPATH"].split(":")
    package_path = next(path for path in search_paths if Path(path, "ocplatform").is_dir())
    assert package_path.startswith(str(cluster.directory / "node1"))
    worker.kill()
    wait_until(lambda: read_last_worker_pid(log_path) != worker.pid)
    worker = psutil.Process(read_last_worker_pid(log_path))
    worker.parent().kill()  # The actor.
    wait_until(lambda: read_last_worker_pid(log_path) != worker.pid)

    cluster.start_node("node2")
    wait_until(lambda: read_last_worker_pid(log_path) in {process.pid for process in cluster.list_processes("node2")})
    cluster.kill("node1")
    wait_for_commit(lake)

    with ThreadPoolExecutor() as threads:
        second_job = threads.submit(try_step, ToyStage(sleep_s=0.5, log_path=log_path), lake)
        wait_for_commit(lake)
        cluster.kill("store")
        time.sleep(30)
        cluster.start_store()
        wait_for_commit(lake)
        log_path.with_suffix(".no_sleep").touch()
        assert submission.wait(600) == 0, (tmp_path / "job.log").read_text()
        second_job.result()
    assert_matches_reference_run(lake, tmp_path, ok_count=400)

    log_paths = [tmp_path / "job.log", *cluster.directory.glob("*/ray/session_*/logs/*.*")]
    secret = cluster.credentials["AWS_SECRET_ACCESS_KEY"].encode()
    assert not [path for path in log_paths if secret in path.read_bytes()]
