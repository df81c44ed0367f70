"""The progress of running steps, published as small files in the lake for `ocnet status` and `ocnet maintain`."""

import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from ocplatform.lake.store import HEARTBEAT_DIRECTORY, Lake

_HEARTBEAT_INTERVAL_S = 5.0
_HEARTBEAT_TIMEOUT_S = 60.0
_FIELDS_BY_STORED_KEY = {
    "job": "job",
    "step": "step",
    "finished": "finished_count",
    "failed": "failed_count",
    "total": "total_count",
    "units_per_s": "units_per_s",
    "elapsed_s": "elapsed_s",
    "taken_at": "timestamp",
}


@dataclass(frozen=True)
class Heartbeat:
    """A running step's counts at `timestamp`, in seconds since the epoch."""

    job: str
    step: str
    finished_count: int
    failed_count: int
    total_count: int | None  # None while planning, and for a driver step that reports no progress.
    units_per_s: float
    elapsed_s: float
    timestamp: float

    @property
    def remaining_s(self) -> float | None:
        """The estimated time to completion, or None if the total or the rate is unknown."""
        if not self.total_count or not self.units_per_s:
            return None
        return (self.total_count - self.finished_count - self.failed_count) / self.units_per_s


class HeartbeatPublisher:
    """A context manager whose thread periodically writes the result of `get_heartbeat` to `lake`."""

    def __init__(self, lake: Lake, get_heartbeat: Callable[[], Heartbeat]) -> None:
        self._lake = lake
        self._get_heartbeat = get_heartbeat
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._publish_until_stopped, daemon=True)

    def _publish_until_stopped(self) -> None:
        name = f"{HEARTBEAT_DIRECTORY}/{secrets.token_hex(8)}.json"
        # Storage errors are ignored here: the step's commits retry or report them.
        while not self._stop_event.wait(_HEARTBEAT_INTERVAL_S):
            heartbeat = self._get_heartbeat()
            record = {key: getattr(heartbeat, field) for key, field in _FIELDS_BY_STORED_KEY.items()}
            with suppress(OSError):
                self._lake.write_file(name, json.dumps(record).encode())
        with suppress(OSError):
            self._lake.delete_file(name)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_event.set()
        self._thread.join(timeout=2)


def list_running_steps(lake: Lake) -> list[Heartbeat]:
    """Return the heartbeats in `lake` that are less than a minute old."""
    names = (f"{HEARTBEAT_DIRECTORY}/{file.base_name}" for file in lake.list_files(HEARTBEAT_DIRECTORY))
    records = (json.loads(content) for name in names if (content := lake.read_file(name)))
    heartbeats = (
        Heartbeat(**{field: record[key] for key, field in _FIELDS_BY_STORED_KEY.items()}) for record in records
    )
    return [heartbeat for heartbeat in heartbeats if time.time() - heartbeat.timestamp < _HEARTBEAT_TIMEOUT_S]


def format_duration(seconds: float | None) -> str:
    """Format `seconds` as H:MM:SS, and None as an empty string."""
    return "" if seconds is None else str(timedelta(seconds=round(seconds)))
