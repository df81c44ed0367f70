"""Progress and failure summaries of all commands, on standard error.

A terminal gets transient progress bars. Any other stream gets an occasional plain line.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rich.table import Table

_NAME_WIDTH = 18
_BAR_WIDTH = 24
_PLAIN_LINE_INTERVAL_S = 30
_MAX_REPORTED_REASONS = 5


@dataclass(frozen=True)
class TaskProgress:
    """The state of one progress bar. `total_count` and `remaining_s` are None while they are unknown."""

    name: str
    finished_count: int
    total_count: int | None
    elapsed_s: float
    remaining_s: float | None = None
    failed_count: int = 0

    def format_prefix(self) -> str:
        """Return the name and the elapsed time, in columns of a fixed width."""
        return f"{self.name:<{_NAME_WIDTH}} {timedelta(seconds=round(self.elapsed_s))!s:>8} "

    def format_counts(self) -> str:
        """Return the counts and the remaining time, such as `12 of 40, 1 failed, 0:02:10 left`."""
        if not self.total_count:
            return "running"
        failed = f", {self.failed_count:,} failed" if self.failed_count else ""
        remaining = f", {timedelta(seconds=round(self.remaining_s))} left" if self.remaining_s else ""
        return f"{self.finished_count + self.failed_count:,} of {self.total_count:,}{failed}{remaining}"


@contextmanager
def show_progress(get_tasks: Callable[[], Sequence[TaskProgress]]) -> Iterator[None]:
    """Display the tasks that `get_tasks` returns, polling it from another thread until the block exits."""
    # Imported lazily to keep `--help` fast.
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    if console.is_terminal:
        # Redirected output must stay on standard output, not move to the console's stream.
        with Live(
            console=console,
            get_renderable=lambda: _render_bars(get_tasks()),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        ):
            yield
        return

    stop_event = threading.Event()

    def print_lines() -> None:
        while not stop_event.wait(_PLAIN_LINE_INTERVAL_S):
            for task in get_tasks()[-1:]:
                typer.echo(f"{task.format_prefix()} {task.format_counts()}", err=True)

    threading.Thread(target=print_lines, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


@contextmanager
def show_progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(name, finished_count, total_count)` that updates one bar for each distinct name."""
    tasks: dict[str, TaskProgress] = {}
    first_updates: dict[str, tuple[float, int]] = {}

    def update_task(name: str, finished_count: int, total_count: int) -> None:
        start_time, initial_count = first_updates.setdefault(name, (monotonic(), finished_count))
        elapsed_s, new_count = monotonic() - start_time, finished_count - initial_count
        remaining_s = elapsed_s * max(total_count - finished_count, 0) / new_count if new_count > 0 else None
        tasks[name] = TaskProgress(name, finished_count, total_count, elapsed_s, remaining_s)

    with show_progress(lambda: list(tasks.values())):
        yield update_task


def _render_bars(tasks: Sequence[TaskProgress]) -> Table:
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 1))
    for task in tasks:
        bar = ProgressBar(task.total_count, task.finished_count + task.failed_count, width=_BAR_WIDTH)
        grid.add_row(Text(task.format_prefix()), bar, Text(task.format_counts()))
    return grid


def report_failures(reasons: Iterable[str], description: str) -> None:
    """Print the number of `reasons`, if any, followed by `description` and the most frequent reasons."""
    counts = Counter(reasons)
    if counts:
        typer.echo(f"{counts.total():,} {description}:", err=True)
    for reason, count in counts.most_common(_MAX_REPORTED_REASONS):
        typer.echo(f"  {count:,} × {replace_control_characters(reason)}", err=True)


def replace_control_characters(text: str) -> str:
    """Return `text` with spaces for its unprintable characters, so that user data cannot send terminal escapes."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)
