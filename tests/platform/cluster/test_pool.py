import os
import signal
import tempfile
import time
from pathlib import Path

import pytest

from infra.local_cluster import LocalCluster
from ocnet.errors import InputError
from ocplatform.cluster.resources import GPU_NODE_LABEL, Resources


def test_resolve_resources_rejects_request_beyond_machine(ray_pool):
    with pytest.raises(InputError, match="GPU"):
        ray_pool.resolve_resources(Resources(gpus=64))


def test_validate_resources_counts_concurrent_workers(ray_pool):
    slot_count = ray_pool.count_slots(Resources(cpus=0.5))
    ray_pool.validate_resources(Resources(cpus=0.5), slot_count)
    with pytest.raises(InputError, match=f"this machine fits {slot_count}"):
        ray_pool.validate_resources(Resources(cpus=0.5), slot_count + 1)


def test_map_survives_actor_death_and_finishes_items_before_input_error(ray_pool, tmp_path):
    marker_path = tmp_path / "killed"

    def read_environment(item, workers):
        if item == 700 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        names = ["CUDA_VISIBLE_DEVICES", "PYSCF_MAX_MEMORY"] if item == 0 else []
        return item, list(workers.map(os.getenv, names, 60))

    def iter_items():
        yield from range(1000)
        raise KeyError("no more input")

    results = []
    with pytest.raises(KeyError, match="no more input"):
        for new_results in ray_pool.map(read_environment, iter_items, 2000, Resources(cpus=1000, memory_gb=0.5)):
            results += new_results
    assert marker_path.exists()
    assert sorted(item for item, _ in results) == list(range(1000))
    visible_devices, max_memory_mb = dict(results)[0]
    assert visible_devices == ""
    assert 0 < float(max_memory_mb) <= 500


# Runs in its own process, because this one may already be connected to the private Ray.
CLUSTER_DRIVER = """
import itertools, time
from ocnet.errors import InputError
from ocplatform.cluster.pool import RayPool
from ocplatform.cluster.resources import Resources

def get_node_name(item, workers):
    import ray
    time.sleep(0.05)
    return ray.get_runtime_context().get_node_labels()["name"]

with RayPool("auto") as pool:
    pool.validate_resources(Resources(cpus=1))
    try:
        pool.validate_resources(Resources(cpus=2))
    except InputError:
        print("refused", flush=True)
    for names in pool.map(get_node_name, itertools.count, 10**9, Resources(cpus=0.5)):
        for name in names:
            print(name, flush=True)
"""


@pytest.mark.slow
def test_pool_grows_when_nodes_join_and_after_shrinking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log_path = tmp_path / "nodes.log"

    def wait_for_nodes(*names):
        offset, deadline = log_path.stat().st_size, time.monotonic() + 240
        while not set(names) <= set(log_path.read_text()[offset:].split()):
            assert driver.poll() is None and time.monotonic() < deadline, log_path.read_text()[-2000:]
            time.sleep(0.5)

    def start_nodes(*names):
        for name in names:
            cluster.start_node(name, labels={"name": name})

    with tempfile.TemporaryDirectory(prefix="oc") as directory, LocalCluster(Path(directory)) as cluster:
        cluster.start_head()
        cluster.start_node("gpu", num_cpus=2, labels={"name": "gpu", GPU_NODE_LABEL: "true"})
        start_nodes("a")
        (tmp_path / "driver.py").write_text(CLUSTER_DRIVER)
        with log_path.open("w") as log:
            driver = cluster.submit("python", "driver.py", stdout=log, stderr=log)
        try:
            wait_for_nodes("refused", "a")
            start_nodes("b", "c", "d")  # More slots than the first group has actors.
            wait_for_nodes("a", "b", "c", "d")
            for name in "bcd":
                cluster.kill(name)
            wait_for_nodes("a")
            start_nodes("e", "f")
            wait_for_nodes("a", "e", "f")
        finally:
            driver.kill()
            driver.wait()
    assert "gpu" not in log_path.read_text().split()
