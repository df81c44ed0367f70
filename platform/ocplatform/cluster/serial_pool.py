"""A `TaskPool` without Ray."""

from collections.abc import Callable, Generator, Iterable

from ocnet.workers import WorkerPool
from ocplatform.cluster.resources import Resources


class SerialPool:
    """A `TaskPool` that computes one item at a time, in one killable process."""

    address: str | None = None

    def start(self) -> None:
        """Raise `RuntimeError`: only a stage that calls Ray directly needs to start the pool."""
        raise RuntimeError("This stage needs Ray: pass pool=RayPool().")

    def validate_resources(self, resources: Resources, worker_count: int = 1) -> None:
        """Accept any `resources` and `worker_count`: nothing is reserved."""

    def resolve_resources(self, resources: Resources) -> dict[str, float]:
        """Return the CPUs of `resources` under Ray's name."""
        return {"CPU": resources.cpus}

    def count_slots(self, resources: Resources) -> int:
        """Return 1, for any `resources`."""
        return 1

    def map[Item, Result](
        self,
        work: Callable[[Item, WorkerPool], Result],
        items: Callable[[], Iterable[Item]],
        count: int,
        resources: Resources,
    ) -> Generator[list[Result]]:
        """Implement `TaskPool.map`, in the order of `items`."""
        with WorkerPool(1, max(1, int(resources.cpus)), resources.device) as workers:
            for item in items():
                yield [work(item, workers)]
