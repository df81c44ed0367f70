"""A fixed number of Ray Data actors that pull items from a `Dispatcher`.

Ray Data places the actors, restarts them after a fault and releases them at the end. It does not schedule the items,
because its scheduler passes only tens of tasks a second: each actor gets one long task, which is its pull loop.
"""

import logging
import os
import pickle
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from ocnet.quantum.engines.dft import build_memory_environment
from ocnet.workers import WorkerPool
from ocplatform.cluster import ray_compat
from ocplatform.cluster.dispatcher import LEASE_TIMEOUT_S, Task
from ocplatform.cluster.resources import build_label_selector

_TARGET_LEASE_S = 1.0  # A request costs about 3 ms of CPU, so shorter items are leased several at a time.
_MIN_POLL_INTERVAL_S = 0.05
_MAX_POLL_INTERVAL_S = 5.0
_MAX_START_FAILURES_PER_ACTOR = 3


class ActorGroup:
    """Starts one actor for each of `worker_ids`. An actor that does not fit yet stays pending until a node joins.

    Args:
        dispatcher: The handle of the `Dispatcher`.
        work: The pickled function of an item and a `WorkerPool`.
        worker_ids: Ids that no other group of this dispatcher has.
        resources: The resources of each actor, in Ray's names.
    """

    def __init__(self, dispatcher: Any, work: bytes, worker_ids: range, resources: dict[str, float]) -> None:
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        size = len(worker_ids)
        dataset = ray.data.from_items([{"worker_id": worker_id} for worker_id in worker_ids], override_num_blocks=size)
        dataset.context.execution_no_progress_timeout_s = -1  # A pull loop has no output until the step ends.
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        # By default, a spot node that is reclaimed while an actor starts would fail the whole step.
        dataset.context.max_consecutive_actor_init_deaths = _MAX_START_FAILURES_PER_ACTOR * size
        dataset = dataset.map(
            _PullingActor,
            fn_constructor_args=(dispatcher, work, resources),
            compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=1),
            num_cpus=resources["CPU"],
            num_gpus=resources.get("GPU"),
            memory=resources.get("memory"),
            label_selector=build_label_selector(resources),
        )
        self._execution = ray_compat.DatasetExecution(dataset)
        self._outcome: Future[None] = Future()
        self._thread = threading.Thread(target=self._run_dataset, daemon=True)
        self._thread.start()

    def raise_if_failed(self) -> None:
        """Raise the exception that ended the group, if any."""
        if self._outcome.done():
            self._outcome.result()

    def stop(self) -> None:
        """Kill the actors, including busy and pending ones."""
        while self._thread.is_alive():  # A cancellation has no effect until the execution has started.
            self._execution.cancel()
            self._thread.join(0.1)

    def _run_dataset(self) -> None:
        try:
            self._execution.run()
            self._outcome.set_result(None)
        except BaseException as error:
            self._outcome.set_exception(error)


class _PullingActor:
    def __init__(self, dispatcher: Any, work: bytes, resources: dict[str, float]) -> None:
        self._dispatcher, self._work, self._resources = dispatcher, work, resources
        os.environ.update(build_memory_environment(resources.get("memory", 0) / 1e9))

    def __call__(self, row: dict[str, int]) -> dict[str, int]:
        import ray

        worker_id, work = int(row["worker_id"]), pickle.loads(self._work)
        thread_count, device = max(1, int(self._resources["CPU"])), "cuda" if "GPU" in self._resources else "cpu"
        results: list[Task] = []
        max_count, poll_interval_s = 1, _MIN_POLL_INTERVAL_S
        with WorkerPool(1, thread_count, device) as workers, self._keep_lease_alive(worker_id):
            while (tasks := ray.get(self._dispatcher.request_tasks.remote(worker_id, results, max_count))) is not None:
                start_time = time.perf_counter()
                results = [
                    Task(task.position, pickle.dumps(work(pickle.loads(task.payload), workers))) for task in tasks
                ]
                if tasks:
                    items_per_s = len(tasks) / (time.perf_counter() - start_time)
                    max_count = max(1, min(int(items_per_s * _TARGET_LEASE_S), 2 * len(tasks)))
                    poll_interval_s = _MIN_POLL_INTERVAL_S
                else:
                    time.sleep(random.uniform(0.5, 1) * poll_interval_s)
                    poll_interval_s = min(2 * poll_interval_s, _MAX_POLL_INTERVAL_S)
        return row

    @contextmanager
    def _keep_lease_alive(self, worker_id: int) -> Iterator[None]:
        stop_event = threading.Event()

        def refresh_periodically() -> None:
            while not stop_event.wait(LEASE_TIMEOUT_S / 4):
                self._dispatcher.refresh_lease.remote(worker_id)

        threading.Thread(target=refresh_periodically, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
