"""Runs a function on Ray Train's workers, with a checkpoint directory that survives the loss of a worker or the job."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from ray.train.collective import broadcast_from_rank_zero
from ray.util.queue import Queue

from ocnet.errors import InputError
from ocnet.model.device import resolve_device
from ocplatform.cluster.environment import set_environment
from ocplatform.cluster.resources import build_label_selector
from ocplatform.lake.store import Lake
from ocplatform.training.distributed.process_group import NodeAddressConfig

MAX_RESTARTS = 3
_POLL_INTERVAL_S = 0.5
# `ray.train.report` blocks until the controller has polled the previous report, by default every 2 s.
_TRAIN_ENVIRONMENT = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2"}


@dataclass
class TrainWorker:
    """The argument of the distributed function."""

    directory: Path  # starts as the last checkpoint; only rank 0's is saved
    is_rank_zero: bool
    device: torch.device
    _last_checkpoint_time: float = field(default_factory=time.monotonic)

    def report(self, metrics: Mapping[str, Any], save_state: Callable[[], None], checkpoint_interval_s: float) -> None:
        """Report to Ray Train. All workers must call this together.

        Args:
            metrics: Rank 0's are passed to the driver, unless they are empty.
            save_state: Called on rank 0 before `directory` becomes a checkpoint.
            checkpoint_interval_s: A checkpoint is made only if the last one is at least this old.
        """
        is_due = broadcast_from_rank_zero(time.monotonic() - self._last_checkpoint_time >= checkpoint_interval_s)
        checkpoint = None
        if is_due and self.is_rank_zero:
            save_state()
            checkpoint = ray.train.Checkpoint.from_directory(self.directory)
        ray.train.report(dict(metrics), checkpoint)
        if is_due:
            self._last_checkpoint_time = time.monotonic()


@dataclass
class _ReportForwarder(ray.train.UserCallback):
    """Passes rank 0's metrics from Ray Train's controller, which is a separate process, to the driver."""

    queue: Queue

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        if metrics[0]:
            self.queue.put_nowait(metrics[0])


@contextmanager
def run_distributed(
    function: Callable[[TrainWorker], None],
    lake: Lake,
    run_prefix: str,
    worker_count: int,
    resources: dict[str, float],
    on_report: Callable[[dict[str, Any]], None],
) -> Iterator[Path]:
    """Run `function` on each worker, and yield rank 0's directory as of the last checkpoint.

    Args:
        function: It must make at least one checkpoint.
        lake: Stores the checkpoints.
        run_prefix: Their directory in `lake`. A run with the same prefix is resumed.
        worker_count: The number of ranks.
        resources: Of each worker, in Ray's names. The device is a GPU exactly if they include one.
        on_report: Called on the driver with the metrics of each report.

    Raises:
        InputError: `function` raised it, or a worker cannot use its GPU.
    """
    use_gpu = "GPU" in resources
    # On the driver's node, because a preempted worker node would take the queue with it.
    driver_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": driver_node})
    trainer = ray.train.torch.TorchTrainer(
        lambda: _run_worker(function, use_gpu, queue),
        torch_config=NodeAddressConfig(backend=None if use_gpu else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=worker_count,
            use_gpu=use_gpu,
            resources_per_worker=resources,
            label_selector=build_label_selector(resources) or None,
        ),
        run_config=ray.train.RunConfig(
            name="checkpoints",
            storage_path=lake.get_path(run_prefix),
            storage_filesystem=lake.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=MAX_RESTARTS),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            callbacks=[_ReportForwarder(queue)],
        ),
    )
    with set_environment(_TRAIN_ENVIRONMENT):
        future = _run_in_daemon_thread(trainer.fit)
        input_error, is_done = None, False
        while not is_done:
            is_done = bool(wait([future], timeout=_POLL_INTERVAL_S).done)
            for item in queue.get_nowait_batch(queue.qsize()):
                if isinstance(item, str):
                    input_error = InputError(item)
                else:
                    on_report(item)
    queue.shutdown(force=True)
    if input_error:
        raise input_error
    with future.result().checkpoint.as_directory() as directory:
        yield Path(directory)


def _run_worker(function: Callable[[TrainWorker], None], use_gpu: bool, queue: Queue) -> None:
    with tempfile.TemporaryDirectory() as directory:
        if checkpoint := ray.train.get_checkpoint():
            checkpoint.to_directory(directory)
        is_rank_zero = ray.train.get_context().get_world_rank() == 0
        try:
            function(TrainWorker(Path(directory), is_rank_zero, select_worker_device(use_gpu)))
        except InputError as error:
            # Ray Train would restart the workers after an exception, and they would raise it again.
            queue.put_nowait(str(error))


def select_worker_device(use_gpu: bool) -> torch.device:
    """Return this worker's GPU if `use_gpu`, and otherwise the CPU. Raises `InputError` if CUDA is unusable."""
    # Resolved first, because Ray's `get_device` silently returns the CPU when CUDA is unusable.
    device = resolve_device("cuda" if use_gpu else "cpu")
    if use_gpu:
        device = ray.train.torch.get_device()
        torch.cuda.set_device(device)
    return device


def _run_in_daemon_thread[Result](function: Callable[[], Result]) -> Future[Result]:
    """Start `function` off the main thread, where Ray Train would handle SIGINT itself and exit with code 0."""
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future
