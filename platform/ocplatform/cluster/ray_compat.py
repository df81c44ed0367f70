"""Every use of Ray's private and developer APIs. Check this module whenever Ray's minor version changes.

Ray is imported inside the functions, because it reads environment variables on import that `connection` sets first.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def disable_auto_init() -> None:
    """Stop a thread that outlives the connection from starting a new Ray, whose defaults contact outside hosts."""
    from ray._private import auto_init_hook

    auto_init_hook.enable_auto_connect = False


def bind_to_loopback() -> None:
    """Make the next local Ray listen only on loopback, even if Ray was imported before its variable was set."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def disable_monitoring_processes() -> None:
    """Make the next local Ray skip its autoscaler monitor, log monitor and API server, which cost seconds to start."""
    from ray._private.node import Node

    Node.start_monitor = Node.start_log_monitor = Node.start_api_server = lambda *args, **kwargs: None


def disable_driver_messages() -> None:
    """Stop Ray from printing its own messages to standard output, where it reports each stopped actor as a failure."""
    from ray._private import worker

    worker._worker_logs_enabled = False


def count_container_cpus() -> int:
    """Return the machine's CPU count, limited by a container's quota."""
    from ray._private import utils

    return utils.get_num_cpus()


class DatasetExecution:
    """An execution of the Ray Data `dataset` that another thread can cancel. The public API offers no such handle."""

    def __init__(self, dataset: Any) -> None:
        from ray.data._internal import stats
        from ray.data._internal.execution import streaming_executor

        stats.get_or_create_stats_actor = _NoStatsActor
        streaming_executor.create_cluster_autoscaler = lambda *args, **kwargs: _NoClusterAutoscaler()
        self._dataset, self._executor = dataset, dataset._create_executor()

    def run(self) -> None:
        """Execute the dataset, and discard its output."""
        for _ in self._dataset._build_bundle_iterator(self._executor):
            pass

    def cancel(self) -> None:
        """Kill the execution's actors. Does nothing before `run` has started them."""
        self._executor.shutdown(force=True)


class _NoStatsActor:
    """Replaces the process that collects Ray Data's per-task metrics, which say nothing about a pull loop."""

    def __getattr__(self, method_name: str) -> SimpleNamespace:
        return SimpleNamespace(remote=lambda *args, **kwargs: None)


class _NoClusterAutoscaler:
    """Replaces Ray Data's resource requests, which carry no label selector and so can launch a GPU node for CPU work.

    Pending actors are demand enough for the cluster's autoscaler, and they do carry their selector.
    """

    def try_trigger_scaling(self) -> None:
        pass

    def on_executor_shutdown(self) -> None:
        pass

    def get_total_resources(self) -> Any:
        from ray.data import ExecutionResources

        return ExecutionResources(cpu=1e9, gpu=1e9, memory=1e18, object_store_memory=1e18)  # The pool sets the size.


def read_kuberay_autoscaling_config(cluster_name: str) -> dict[str, Any] | None:
    """Return the autoscaler's view of the RayCluster `cluster_name`, or None if this pod may not read it."""
    from ray.autoscaler._private.kuberay.autoscaling_config import AutoscalingConfigProducer

    try:
        namespace = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text()
        return AutoscalingConfigProducer(cluster_name, namespace)()
    except OSError:  # Includes HTTP errors.
        return None


def run_on_worker(worker_group: Any, rank: int, function: Callable[..., object], *args: object) -> Any:
    """Start `function(*args)` on the worker `rank` of Ray Train's `worker_group`, and return its `ObjectRef`."""
    return worker_group.execute_single_async(rank, function, *args)


def replay_trial(scheduler: Any, trial_id: str, results: Iterable[dict]) -> list[str]:
    """Report the `results` of the finished trial `trial_id` to Ray Tune's `scheduler`, and return its decisions."""
    trial = SimpleNamespace(trial_id=trial_id)
    scheduler.on_trial_add(None, trial)
    return [scheduler.on_trial_result(None, trial, result) for result in results]
