"""A parallel map over Ray Data actors, each of which keeps one killable process."""

import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Protocol, Self

import cloudpickle

from ocnet.errors import InputError
from ocnet.workers import WorkerPool
from ocplatform.cluster.actor_group import ActorGroup
from ocplatform.cluster.capacity import count_fitting_workers, list_live_nodes, list_possible_nodes
from ocplatform.cluster.connection import connect_to_ray, resolve_cluster_address
from ocplatform.cluster.dispatcher import Dispatcher
from ocplatform.cluster.resources import InfrastructureError, Resources

_POLL_INTERVAL_S = 0.1
_SCALING_INTERVAL_S = 2.0
# On a cluster, up to as many actors as already fit are left pending. They make the autoscaler add nodes.
_MIN_PENDING_ACTOR_COUNT = 4
_MAX_PENDING_ACTOR_COUNT = 1024
_MAX_QUEUED_COUNT = 8192
_MAX_QUEUED_BYTES = 128 << 20
_MAX_MESSAGE_COUNT = 256
_MAX_MESSAGE_BYTES = 8 << 20


class TaskPool(Protocol):
    """Workers that a step can map a function over. `address` is that of a cluster, or None on one machine."""

    address: str | None

    def start(self) -> None:
        """Connect to Ray, for a stage that calls it directly."""

    def validate_resources(self, resources: Resources, worker_count: int = 1) -> None:
        """Raise `InputError` if `worker_count` workers, each with `resources`, can never run at the same time."""

    def resolve_resources(self, resources: Resources) -> dict[str, float]:
        """Return `resources` in Ray's names, as one worker will request them."""

    def count_slots(self, resources: Resources) -> int:
        """Return how many workers with `resources` fit now."""

    def map[Item, Result](
        self,
        work: Callable[[Item, WorkerPool], Result],
        items: Callable[[], Iterable[Item]],
        count: int,
        resources: Resources,
    ) -> Generator[list[Result]]:
        """Yield lists of results in any order, several times a second, even if they are empty.

        Args:
            work: The function of an item and the worker's killable process. After a fault it may run twice on an item.
            items: Returns the items. If it raises, the items that it had yielded are finished first.
            count: The number of items.
            resources: The resources of each worker.
        """


class RayPool:
    """A `TaskPool` on the Ray cluster at `address`, or on a private local Ray. It connects on first use."""

    def __init__(self, address: str | None = None) -> None:
        self.address = resolve_cluster_address(address)
        self._connection: ExitStack | None = None

    def start(self) -> None:
        """Start or join Ray, unless that is done."""
        if self._connection is None:
            connection = ExitStack()
            connection.enter_context(connect_to_ray(self.address))
            self._connection = connection

    def validate_resources(self, resources: Resources, worker_count: int = 1) -> None:
        """Implement `TaskPool.validate_resources`."""
        if not (self.address or resources.gpus or resources.memory_gb or worker_count > 1):
            return  # One worker always fits on this machine, so a job with no pending work need not start Ray.
        request = self.resolve_resources(resources)
        node_types = list_possible_nodes() if self.address else list_live_nodes()
        if node_types is not None and (slot_count := count_fitting_workers(node_types, request)) < worker_count:
            raise InputError(
                f"`resources` ({resources}) are needed for {worker_count} worker(s) at once, but "
                f"{'the cluster at its largest' if self.address else 'this machine'} fits {slot_count}."
            )

    def resolve_resources(self, resources: Resources) -> dict[str, float]:
        """Implement `TaskPool.resolve_resources`. On one machine, the CPUs are capped at its core count.

        Raises:
            InputError: If the one machine has too few GPUs or too little memory.
        """
        self.start()
        import ray

        request = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": int(resources.memory_gb * 1e9)}
        if not self.address:
            available = ray.cluster_resources()
            request["CPU"] = min(request["CPU"], available["CPU"])
            if missing := [name for name, amount in request.items() if amount > available.get(name, 0)]:
                raise InputError(f"This machine has too little {missing[0]} for `resources` ({resources}).")
        return {name: amount for name, amount in request.items() if amount}

    def count_slots(self, resources: Resources) -> int:
        """Implement `TaskPool.count_slots`."""
        request = self.resolve_resources(resources)
        return count_fitting_workers(list_live_nodes(), request)

    def map[Item, Result](
        self,
        work: Callable[[Item, WorkerPool], Result],
        items: Callable[[], Iterable[Item]],
        count: int,
        resources: Resources,
    ) -> Generator[list[Result]]:
        """Implement `TaskPool.map`. On a cluster, the pool grows whenever nodes join.

        Raises:
            InfrastructureError: If Ray fails, or an item repeatedly loses its worker.
        """
        request = self.resolve_resources(resources)
        import ray

        this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        dispatcher: Any = ray.remote(num_cpus=0, label_selector=this_node, enable_task_events=False)(
            Dispatcher
        ).remote()
        pickled_work, stop_event = cloudpickle.dumps(work), threading.Event()
        groups: list[ActorGroup] = []
        actor_count, remaining_count, next_scaling_time, is_finished = 0, count, 0.0, False
        with ThreadPoolExecutor(1) as thread:
            sender = thread.submit(_send_items, dispatcher, items, stop_event)
            try:
                while not is_finished:
                    if time.monotonic() > next_scaling_time:
                        target_count = min(remaining_count, self._compute_target_size(actor_count, resources))
                        if target_count > actor_count:
                            worker_ids, actor_count = range(actor_count, target_count), target_count
                            groups.append(ActorGroup(dispatcher, pickled_work, worker_ids, request))
                        next_scaling_time = time.monotonic() + _SCALING_INTERVAL_S
                    time.sleep(_POLL_INTERVAL_S)
                    results, is_finished = ray.get(dispatcher.collect_results.remote())
                    remaining_count -= len(results)
                    yield [pickle.loads(result) for result in results]
                    for group in groups:
                        group.raise_if_failed()
                sender.result()
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, InfrastructureError):
                    raise error.cause from None
                raise
            except ray.exceptions.RayError as error:
                raise InfrastructureError(f"Ray failed: {error}") from None
            finally:
                stop_event.set()
                for group in groups:
                    group.stop()
                ray.kill(dispatcher)

    def _compute_target_size(self, actor_count: int, resources: Resources) -> int:
        """Return the number of actors to have. It exceeds `actor_count` only once all of those fit."""
        slot_count = self.count_slots(resources)
        if not self.address:
            return slot_count
        if actor_count > slot_count:
            return actor_count
        return slot_count + min(max(slot_count, _MIN_PENDING_ACTOR_COUNT), _MAX_PENDING_ACTOR_COUNT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _send_items(dispatcher: Any, items: Callable[[], Iterable[object]], stop_event: threading.Event) -> None:
    """Send `items` to `dispatcher`, pausing while its queue is full, until they end or `stop_event` is set."""
    import ray

    try:
        for payloads in _iter_messages(items()):
            while True:
                queued_count, queued_bytes = ray.get(dispatcher.add_items.remote(payloads))
                is_full = queued_count > _MAX_QUEUED_COUNT or queued_bytes > _MAX_QUEUED_BYTES
                if stop_event.wait(_POLL_INTERVAL_S if is_full else 0):
                    return
                if not is_full:
                    break
                payloads = []
    finally:
        dispatcher.close_input.remote()


def _iter_messages(items: Iterable[object]) -> Iterator[list[bytes]]:
    """Yield `items` pickled, in lists of bounded length, size and age, so that slow inputs still start promptly."""
    payloads: list[bytes] = []
    size, deadline = 0, 0.0
    try:
        for item in items:
            payloads.append(pickle.dumps(item))
            size += len(payloads[-1])
            if len(payloads) >= _MAX_MESSAGE_COUNT or size > _MAX_MESSAGE_BYTES or time.monotonic() > deadline:
                yield payloads
                payloads, size, deadline = [], 0, time.monotonic() + _POLL_INTERVAL_S
    except Exception:
        yield payloads
        raise
    yield payloads
