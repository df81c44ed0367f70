"""The counts of a running step, published to the lake as heartbeats for `ocnet status`."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Self

from ocplatform.lake.heartbeats import Heartbeat, HeartbeatPublisher
from ocplatform.lake.store import Lake


class StepProgress:
    """The counts of `step` in `job`. As a context manager, it publishes heartbeats to `lake`.

    Attributes:
        total_count: All units, or None while that is unknown.
        finished_count: Successful units, including those of earlier runs.
        failed_count: Failed units, including those of earlier runs.
        processed_count: Units that finished or failed in this run.
        deferred_counts: Units left pending by infrastructure faults, by reason.
        new_row_counts: Rows committed in this run, by table.
        result: The return value of a `DriverStage`.
    """

    def __init__(self, lake: Lake, job: str, step: str) -> None:
        self.step = step
        self.total_count: int | None = None
        self.finished_count = self.failed_count = self.processed_count = 0
        self.deferred_counts: Counter[str] = Counter()
        self.new_row_counts: Counter[str] = Counter()
        self.result = ""
        self._job = job
        self._start_time = self._work_start_time = time.monotonic()
        self._publisher = HeartbeatPublisher(lake, self.get_heartbeat)

    def reset_counts(self, finished_count: int, failed_count: int, total_count: int) -> None:
        """Start a pass over `total_count` units, of which `finished_count` and `failed_count` are done."""
        if self.total_count is None:
            self._work_start_time = time.monotonic()
        self.finished_count, self.failed_count = finished_count, failed_count
        self.total_count = total_count
        self.deferred_counts.clear()

    def set_counts(self, finished_count: int, total_count: int) -> None:
        """Record that a `DriverStage` has done `finished_count` of `total_count` epochs, trials or molecules."""
        if total_count != self.total_count or finished_count < self.finished_count:
            # A new phase, such as trials after featurization, has a rate of its own.
            self._work_start_time, self.processed_count = time.monotonic(), 0
        else:
            self.processed_count += finished_count - self.finished_count
        self.finished_count, self.total_count = finished_count, total_count

    def advance(self, finished_count: int, failed_count: int = 0, deferred_reasons: Iterable[str] = ()) -> None:
        """Add `finished_count` and `failed_count` units, and one deferred unit for each of `deferred_reasons`."""
        self.finished_count += finished_count
        self.failed_count += failed_count
        self.processed_count += finished_count + failed_count
        self.deferred_counts.update(deferred_reasons)

    def get_heartbeat(self) -> Heartbeat:
        """Return the current counts and rate."""
        now = time.monotonic()
        units_per_s = self.processed_count / max(now - self._work_start_time, 1e-3)
        counts = self.finished_count, self.failed_count, self.total_count
        return Heartbeat(self._job, self.step, *counts, units_per_s, now - self._start_time, time.time())

    def __enter__(self) -> Self:
        self._start_time = self._work_start_time = time.monotonic()
        self._publisher.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._publisher.__exit__(*exception)
