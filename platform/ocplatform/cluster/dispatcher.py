"""The queue between the driver and a pool's actors. It runs as a Ray actor on the driver's node.

An actor leases one item, or several short ones, and returns the results with its next request. If the actor dies, its
items are queued again: when Ray restarts the actor, or else when the lease expires.
"""

import time
from collections import Counter, deque
from typing import NamedTuple

from ocplatform.cluster.resources import InfrastructureError

LEASE_TIMEOUT_S = 120.0
_MAX_LOSS_COUNT = 10
_MIN_LEASES_PER_WORKER = 4
# While the driver does not collect, as in a storage outage, the actors pause instead of filling the memory.
_MAX_RESULT_BYTES = 512 << 20


class Task(NamedTuple):
    """A pickled item or result, with the item's position in the input."""

    position: int
    payload: bytes


class Dispatcher:
    """Leases items to workers, and keeps exactly one result for each item."""

    def __init__(self) -> None:
        self._queue: deque[Task] = deque()
        self._queued_bytes = 0
        self._item_count = 0
        self._is_input_closed = False
        self._unfinished_positions: set[int] = set()
        self._leases: dict[int, tuple[list[Task], float]] = {}  # By worker, with the deadline.
        self._loss_counts: Counter[int] = Counter()
        self._results: list[bytes] = []
        self._result_bytes = 0

    def add_items(self, payloads: list[bytes]) -> tuple[int, int]:
        """Queue the items `payloads`, and return the queue's length and size in bytes."""
        for payload in payloads:
            self._queue.append(Task(self._item_count, payload))
            self._unfinished_positions.add(self._item_count)
            self._item_count += 1
            self._queued_bytes += len(payload)
        return len(self._queue), self._queued_bytes

    def close_input(self) -> None:
        """Record that no more items will be added."""
        self._is_input_closed = True

    def request_tasks(self, worker_id: int, results: list[Task], max_count: int) -> list[Task] | None:
        """Accept `results` from `worker_id`, and lease it up to `max_count` items. Items that it omits are requeued.

        Returns:
            The items; an empty list if the worker should ask again later; None if it should stop.
        """
        for result in results:
            if result.position in self._unfinished_positions:
                self._unfinished_positions.remove(result.position)
                self._results.append(result.payload)
                self._result_bytes += len(result.payload)
        self._release_lease(worker_id)
        # As the queue empties the leases shrink, so that the workers finish together.
        count = min(max_count, 1 + len(self._queue) // (_MIN_LEASES_PER_WORKER * (len(self._leases) + 1)))
        tasks: list[Task] = []
        while self._queue and len(tasks) < count and self._result_bytes < _MAX_RESULT_BYTES:
            task = self._queue.popleft()
            self._queued_bytes -= len(task.payload)
            if task.position in self._unfinished_positions:  # Otherwise a worker with an expired lease finished it.
                tasks.append(task)
        if tasks:
            self._leases[worker_id] = tasks, time.monotonic() + LEASE_TIMEOUT_S
        return None if not tasks and not self._queue and self._is_input_closed else tasks

    def refresh_lease(self, worker_id: int) -> None:
        """Extend the lease of `worker_id`, if it has one."""
        if lease := self._leases.get(worker_id):
            self._leases[worker_id] = lease[0], time.monotonic() + LEASE_TIMEOUT_S

    def collect_results(self) -> tuple[list[bytes], bool]:
        """Return the results that arrived since the last call, and whether they are the last.

        Raises:
            InfrastructureError: If one item has lost its worker `_MAX_LOSS_COUNT` times.
        """
        now = time.monotonic()
        for worker_id in [worker_id for worker_id, (_, deadline) in self._leases.items() if deadline < now]:
            self._release_lease(worker_id)
        results, self._results, self._result_bytes = self._results, [], 0
        if not results and max(self._loss_counts.values(), default=0) >= _MAX_LOSS_COUNT:
            raise InfrastructureError(f"One batch lost its worker {_MAX_LOSS_COUNT} times; memory may be too short.")
        return results, self._is_input_closed and not self._unfinished_positions

    def _release_lease(self, worker_id: int) -> None:
        tasks, _ = self._leases.pop(worker_id, ([], 0))
        for task in tasks:
            if task.position in self._unfinished_positions:
                self._loss_counts[task.position] += 1
                self._queue.appendleft(task)
                self._queued_bytes += len(task.payload)
