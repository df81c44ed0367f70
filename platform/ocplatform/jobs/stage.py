"""The stage interface. A stage's fields are its keys in a job file, and an instance is one step of a job."""

import dataclasses
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from ocnet.errors import Failure, ItemError
from ocplatform.cluster.resources import Resources
from ocplatform.lake.schema import Row, Rows, Table

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext
    from ocplatform.lake.sql import SqlSession


def _resolve_job_path(path: Path, info: ValidationInfo) -> Path:
    try:
        return ((info.context or {}).get("directory", Path()) / path.expanduser()).resolve()
    except RuntimeError:
        raise ValueError("the home directory in this path does not exist") from None


JobPath = Annotated[Path, AfterValidator(_resolve_job_path)]  # Relative to the job file's directory.
TimeoutSeconds = Annotated[float, Field(gt=0, le=2_000_000)]  # poll() accepts at most 2³¹ ms.


class JobSettings(BaseModel):
    """Settings in a job file: typed, frozen, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


@dataclasses.dataclass(frozen=True)
class OutputEstimate:
    """The size of a stage's output that `--plan` assumes until the lake has measurements.

    Attributes:
        units_per_input: Units for each selected row.
        rows_per_unit: Rows in all output tables together.
        bytes_per_row: Stored size.
        grouped_by: If set, a unit is the group of input rows that belongs to one row of this table, and
            `units_per_input` and `rows_per_unit` are derived from the tables' sizes.
    """

    units_per_input: float = 1
    rows_per_unit: float = 1
    bytes_per_row: float = 60
    grouped_by: Table | None = None


@dataclasses.dataclass(frozen=True)
class RemainingWork:
    """A `DriverStage`'s own estimate for `--plan`.

    Attributes:
        finished_count: Items already in the lake.
        pending_count: Items left. Each adds one row to every output table.
        core_seconds: The cost of all pending items.
        bytes_per_row: Stored size.
        molecule_sample: Typical rows that the step will add to `molecules`, as a dictionary of columns.
        is_measured: Whether `core_seconds` was measured on this machine, or else is a default.
    """

    finished_count: int
    pending_count: int
    core_seconds: float = 0
    bytes_per_row: float = 60
    molecule_sample: dict[str, list] | None = None
    is_measured: bool = True


@dataclasses.dataclass(frozen=True)
class DeferredColumns:
    """Large inputs that are left out of the plan, and read from the lake just before their units are dispatched.

    Attributes:
        table: The table that has them.
        key_column: A unique column of `table`.
        columns: The names of the columns to add to each unit.
        unit_column: The units' column that matches `key_column`. Default: the same name.
    """

    table: Table
    key_column: str
    columns: tuple[str, ...]
    unit_column: str | None = None


@dataclasses.dataclass(frozen=True)
class UnitGrouping:
    """Rows that the units' SQL aggregates into lists, which DuckDB cannot spill to disk.

    The planner evaluates `rows_sql` once, and then the units' SQL for each partition of bounded size, which it reads
    as the view `unit_rows`.

    Attributes:
        column: A column of the rows. Those with the same value are in the same partition.
        rows_sql: The rows, with all large joins done.
    """

    column: str
    rows_sql: str


class Stage(JobSettings):
    """The base of all stages.

    A field called `settings` holds a dataclass of the science library, whose keys a job file gives directly.

    Attributes:
        stage_name: The name in job files. It is stored in the ledger and in unit ids, so it must never change.
        output_tables: The tables that the stage writes.
        input_table: The table that `select` narrows. The stage's SQL reads the result as `selected`.
        uses_tracking: Whether the stage needs MLflow, which is then contacted before the job's first step.
        supports_gpu: Whether the stage can use a GPU. If not, a step may not reserve one.
    """

    stage_name: ClassVar[str]
    output_tables: ClassVar[tuple[Table, ...]] = ()
    input_table: ClassVar[Table | None] = None
    uses_tracking: ClassVar[bool] = False
    supports_gpu: ClassVar[bool] = True

    select: str | None = None
    resources: Resources = Resources()

    @model_validator(mode="before")
    @classmethod
    def _nest_settings(cls, values: Any, info: ValidationInfo) -> Any:
        nested_types = cls._get_nested_field_types()
        if not nested_types or not isinstance(values, dict):
            return values
        settings = {key: value for key, value in values.items() if key in nested_types}
        for key, value in settings.items():
            if isinstance(value, str) and Path in (nested_types[key], *get_args(nested_types[key])):
                settings[key] = _resolve_job_path(Path(value), info)
        own_values = {key: value for key, value in values.items() if key not in nested_types}
        return own_values | ({"settings": settings} if settings else {})

    @classmethod
    def _get_nested_field_types(cls) -> dict[str, Any]:
        """Return the types of the fields of `settings`, except those that the stage itself declares."""
        settings_class: Any = cls.model_fields["settings"].annotation if "settings" in cls.model_fields else None
        fields = dataclasses.fields(settings_class) if settings_class else ()
        return {field.name: field.type for field in fields if field.name not in cls.model_fields}

    @field_validator("select")
    @classmethod
    def _require_input_table(cls, select: str | None) -> str | None:
        if select and cls.input_table is None:
            raise ValueError("this stage has no inputs to select")
        return select

    @field_validator("resources")
    @classmethod
    def _reject_unusable_gpu(cls, resources: Resources) -> Resources:
        if resources.gpus and not cls.supports_gpu:
            raise ValueError("this stage cannot use a GPU, so `gpus` must be 0")
        return resources

    @classmethod
    def get_job_keys(cls) -> list[str]:
        """Return the keys that a job file may give for this stage."""
        own_keys = [field.alias or name for name, field in cls.model_fields.items() if name != "settings"]
        return [*cls._get_nested_field_types(), *own_keys]

    @property
    def device(self) -> str:
        """The device of the step's workers."""
        return self.resources.device

    @property
    def min_worker_count(self) -> int:
        """The number of workers that must run at the same time, each with `resources`."""
        return 1

    def validate_inputs(self) -> None:
        """Raise `InputError` if a setting or an input file would make the step fail. Runs before the first step."""

    def validate_in_job(self, context: StepContext) -> None:
        """Like `validate_inputs`, for checks that need the lake or the other steps. `context` is a dry run."""

    def build_view_sql(self, context: StepContext) -> str | None:
        """Return SQL for the output of `context`'s step, which a later `select` can read under the step's name."""
        return None


class MapStage(Stage):
    """A stage of independent units of work. The runner finds the pending ones, computes them and commits the rows.

    Attributes:
        identity_columns: The columns of `build_units_sql` that identify a unit. The first names a failed item.
        batch_size: The maximum number of units in one call of `compute_batch`.
        time_limit_s: The timeout for one such call.
    """

    identity_columns: ClassVar[tuple[str, ...]]
    batch_size: ClassVar[int] = 1

    time_limit_s: TimeoutSeconds = 3600

    def prepare(self, context: StepContext) -> Self:
        """Return a copy in which all that `method` and `compute` need from `context` is resolved."""
        return self

    @property
    @abstractmethod
    def method(self) -> str:
        """The stored description of the calculation. It changes with every setting that changes a value."""

    @property
    def algorithm_version(self) -> int:
        """Raised when the code changes a value while `method` stays the same, so that every unit is recomputed."""
        return 1

    @property
    def versioned_method(self) -> str:
        """`method` as it enters ids and the ledger: with the prefix `v2:` and so on, except in version 1."""
        return self.method if self.algorithm_version == 1 else f"v{self.algorithm_version}:{self.method}"

    @property
    def default_core_seconds(self) -> float:
        """The cost of one unit until the lake has measurements. It sizes the batches and feeds `--plan`."""
        return 10.0

    def estimate_core_seconds(self, heavy_atom_count: int) -> float:
        """Return `default_core_seconds` for a molecule of `heavy_atom_count` atoms, if the stage reads molecules."""
        return self.default_core_seconds

    @property
    def default_output_estimate(self) -> OutputEstimate:
        """The size of the output until the lake has measurements."""
        return OutputEstimate()

    @abstractmethod
    def build_units_sql(self) -> str:
        """Return SQL with one row for each unit, finished or not, and its inputs other than `deferred_columns`."""

    @property
    def deferred_columns(self) -> tuple[DeferredColumns, ...]:
        """Inputs too large to pass through the planner's joins. Units run in the storage order of the first."""
        return ()

    @property
    def unit_grouping(self) -> UnitGrouping | None:
        """The rows that `build_units_sql` aggregates into lists, if any."""
        return None

    def define_inputs(self, session: SqlSession) -> None:
        """Define in `session` any views from outside the lake that `build_units_sql` reads."""

    @abstractmethod
    def compute(self, unit: Row) -> Rows:
        """Return the rows of `unit` for each table. Runs in a killable process; raises `ItemError` on failure."""

    def compute_batch(self, units: list[Row]) -> list[Rows | Failure]:
        """Return the outcome of each of `units`. If the call crashes or times out, they are retried one by one."""
        outcomes: list[Rows | Failure] = []
        for unit in units:
            try:
                outcomes.append(self.compute(unit))
            except ItemError as error:
                outcomes.append(error.failure)
        return outcomes

    def finalize(self, context: StepContext) -> None:
        """Clean up on the driver, once `context`'s step has no pending unit."""


class DriverStage(Stage):
    """A stage that the driver runs as a whole, such as training. It may use `context.pool`.

    Attributes:
        uses_pool: Whether the stage starts workers. If so, its `resources` are checked before the job's first step.
    """

    uses_pool: ClassVar[bool] = True

    @abstractmethod
    def run(self, context: StepContext) -> str:
        """Do the work of `context`'s step unless it is done, and return the result's URI or path, or else ""."""

    def estimate_remaining_work(self, context: StepContext) -> RemainingWork | None:
        """Return the work left in `context`'s step, or None to let `--plan` use the duration of its last run."""
        return None
