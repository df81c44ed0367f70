import os
import signal
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import pytest

from ocnet.errors import Failure, ItemError
from ocnet.workers import WorkerPool


@pytest.fixture(scope="module")
def pool():
    with WorkerPool(2) as pool:
        yield pool


def test_map_isolates_each_kind_of_failure(pool):
    def inject_fault(fault):
        match fault:
            case "abort":
                print("engine output")
                os.abort()
            case "hang":
                time.sleep(60)
            case "item error":
                raise ItemError("convergence", "no SCF", "cycle 250")
            case "full disk":
                raise OSError(28, "No space left on device")
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
        return 1 / fault

    items = [1, "abort", "hang", "item error", 0, "full disk", "kill", 2]
    first, *failures, last = pool.map(inject_fault, items, timeout_s=2)
    assert (first, last) == (1, 0.5)
    assert [failure.kind for failure in failures] == [
        "crash",
        "timeout",
        "convergence",
        "error",
        *["infrastructure"] * 2,
    ]
    assert "engine output" in failures[0].diagnostics
    assert failures[2] == Failure("convergence", "no SCF", "cycle 250")


def test_map_retries_after_kill_and_removes_temporary_files(pool, tmp_path):
    def kill_worker_once(marker):
        if not marker.exists():
            marker.write_text(tempfile.mkstemp()[1])
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    assert list(pool.map(kill_worker_once, [tmp_path / "marker"], 30)) == ["done"]
    assert not Path((tmp_path / "marker").read_text()).exists()


def test_map_streams_infinite_items_in_order(pool):
    assert list(islice(pool.map(abs, count(0, -1), 30), 600)) == list(range(600))


@pytest.mark.parametrize(("device", "expected"), [("cpu", ""), ("cuda", "3")])
def test_pool_exposes_gpus_only_on_request(monkeypatch, device, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with WorkerPool(1, device=device) as pool:
        assert list(pool.map(os.getenv, ["CUDA_VISIBLE_DEVICES"], 30)) == [expected]


def test_pool_removes_only_orphaned_scratch_directories(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with WorkerPool(1) as pool:
        (active_directory,) = pool.map(lambda _: Path.cwd(), [0], 30)
        orphan = tmp_path / "ocnet-scratch-orphan"
        orphan.mkdir()
        for directory in (active_directory, orphan):
            (directory / "output.log").touch()
            os.utime(directory / "output.log", (0, 0))
        WorkerPool(1).close()
        assert list(tmp_path.iterdir()) == [active_directory]


def test_worker_exits_and_cleans_up_after_parent_is_killed(tmp_path):
    script = tmp_path / "script_without_main_guard.py"
    script.write_text(
        "import os, time\n"
        "from ocnet.workers import WorkerPool\n"
        "for state in WorkerPool(1).map(lambda s: time.sleep(s) or (os.getpid(), os.getcwd()), [0, 600], 900):\n"
        "    print(*state, flush=True)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as parent:
        worker_id, scratch_directory = parent.stdout.readline().split()
        status_path = Path(f"/proc/{worker_id}/status")
        assert status_path.exists()
        parent.kill()

    def is_running():
        return status_path.exists() and "zombie" not in status_path.read_text()

    deadline = time.monotonic() + 30
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running()
    assert not Path(scratch_directory).exists()
