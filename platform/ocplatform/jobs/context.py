"""The resources and state of one step of a job."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from ocnet.errors import InputError
from ocplatform.cluster.pool import TaskPool
from ocplatform.cluster.resources import Resources
from ocplatform.jobs.progress import StepProgress
from ocplatform.jobs.selection import define_selected
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import Table
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.tracking.store import TrackingStore


class StepDefinition(Protocol):
    """The part of `Stage` that a context uses."""

    @property
    def select(self) -> str | None: ...
    @property
    def input_table(self) -> Table | None: ...
    @property
    def resources(self) -> Resources: ...
    def build_view_sql(self, context: StepContext) -> str | None: ...


class JobDefinition(Protocol):
    """The part of `Job` that a context uses."""

    @property
    def name(self) -> str: ...
    @property
    def steps(self) -> Mapping[str, StepDefinition]: ...
    @property
    def text(self) -> str: ...
    @property
    def directory(self) -> Path: ...


@dataclass(frozen=True)
class StepContext:
    """One step of a job. It stays on the driver; only `lake` and `tracking`, which are addresses, may go to workers.

    Attributes:
        step: The step's name in `job`.
        retry_failed: Whether units with a recorded failure are pending.
        dry_run: Whether writing is forbidden, as under `--plan`.
    """

    job: JobDefinition
    step: str
    lake: Lake
    tracking: TrackingStore
    pool: TaskPool
    writer: LakeWriter
    progress: StepProgress
    retry_failed: bool
    dry_run: bool

    @classmethod
    def from_job(
        cls,
        job: JobDefinition,
        step: str,
        lake: Lake,
        pool: TaskPool,
        tracking_uri: str | None = None,
        retry_failed: bool = False,
        dry_run: bool = False,
    ) -> Self:
        """Create the context of `step` in `job`. `tracking_uri` defaults to the MLflow store inside `lake`."""
        tracking, progress = TrackingStore.from_lake(lake.uri, tracking_uri), StepProgress(lake, job.name, step)
        return cls(job, step, lake, tracking, pool, LakeWriter(lake), progress, retry_failed, dry_run)

    @property
    def stage(self) -> StepDefinition:
        """The step's stage, with its settings."""
        return self.job.steps[self.step]

    @property
    def device(self) -> str:
        """The device of the step's workers."""
        return self.stage.resources.device

    @contextmanager
    def add_step_to_errors(self) -> Iterator[None]:
        """Prefix the message of an `InputError` raised in the block with the names of the job and the step."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.job.name}, step {self.step}: {error}") from None

    @contextmanager
    def open_session(self, versions: Mapping[str, int] | None = None) -> Iterator[SqlSession]:
        """Open a SQL session at the table `versions`, in which `selected` is the input table narrowed by `select`."""
        with SqlSession(self.lake, versions) as session:
            table, select = self.stage.input_table, self.stage.select
            if table and select:
                steps = list(self.job.steps)
                later_steps = {(self.job.name, step) for step in steps[steps.index(self.step) :]}
                views = self.define_step_views(session, select)
                define_selected(session, table, select, views, later_steps, None if self.dry_run else self.writer)
            elif table:
                session.define_view("selected", f"FROM {table.name}")
            yield session

    def define_step_views(self, session: SqlSession, sql: str) -> list[str]:
        """Define in `session` a view for each earlier step that `sql` names, and return the views' SQL."""
        view_names = session.find_relation_names(sql) - session.find_tables(sql)
        views = []
        for step, stage in takewhile(lambda entry: entry[0] != self.step, self.job.steps.items()):
            if step.lower() in view_names and (view := stage.build_view_sql(replace(self, step=step))):
                session.define_view(step.lower(), view)
                views.append(view)
        return views

    def query(self, sql: str, versions: Mapping[str, int] | None = None) -> pl.DataFrame:
        """Return the result of `sql` in a session from `open_session(versions)`."""
        with self.open_session(versions) as session:
            return session.query(sql)
