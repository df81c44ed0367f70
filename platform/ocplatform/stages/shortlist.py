"""Stage `shortlist`: the screened molecules that are most likely to meet some goals, in a table and in STEP.csv."""

import json
import math
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, override

import polars as pl
import pyarrow as pa
from pydantic import Field, model_validator

from ocnet.errors import InputError
from ocnet.io.columns import normalize_column_name
from ocnet.io.output import write_table
from ocnet.learn.measurements import get_property_name
from ocnet.learn.uncertainty.ranking import rank_by_goals, sort_ranking
from ocplatform.jobs.stage import DriverStage, JobSettings
from ocplatform.lake.schema import quote_literal
from ocplatform.lake.shortlists import build_shortlist_table
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.lake.tables.predictions import SHORTLISTS
from ocplatform.stages.finetune import FinetuneStage
from ocplatform.stages.registering import find_registering_step
from ocplatform.stages.screen import ScreenStage

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

_EXTREME_FRACTION = 0.1  # The goal `max` or `min` is the range of this best fraction of the predicted values.
# The predictions of the molecules whose intervals reach every goal, with each molecule's rows adjacent.
_CANDIDATES_SQL = """
    SELECT molecule_id, property, value, lo, hi, in_domain FROM screened JOIN ranges USING (property)
    WHERE hi >= minimum AND lo <= maximum
    QUALIFY count(*) OVER (PARTITION BY molecule_id) = (SELECT count(*) FROM goals)
    ORDER BY molecule_id, property
"""


class GoalRange(JobSettings):
    """The target range of one property. One end may be omitted."""

    min: float | None = None
    max: float | None = None

    @property
    def range(self) -> tuple[float, float]:
        """The two ends; an omitted one is infinite."""
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if (self.min is None and self.max is None) or self.range[0] >= self.range[1]:
            raise ValueError("a goal needs a min, a max, or a min below a max")
        return self


class ShortlistStage(DriverStage):
    """Ranks the molecules whose intervals reach `goals`: by `in_domain`, then by meeting them, then by chance.

    Each goal uses the last `screen` before this step that predicts its property. A later step's `select` can read the
    first `size` molecules under this step's name.
    """

    stage_name = "shortlist"
    output_tables = (SHORTLISTS,)
    input_table = MOLECULES
    uses_pool = False

    goals: dict[str, GoalRange | Literal["max", "min"]] = Field(min_length=1)
    size: int = Field(24, ge=1, le=10**9)

    @override
    def validate_in_job(self, context: StepContext) -> None:
        names_by_step = {}
        for screen_context, stage in _list_earlier_screens(context):
            if training_stage := find_registering_step(stage.model, screen_context):
                if not isinstance(training_stage, FinetuneStage):
                    raise InputError(f"The model {stage.model} is only pretrained, so it predicts no property.")
                names_by_step[screen_context.step] = _list_possible_names(training_stage.settings.targets)
            else:
                names_by_step[screen_context.step] = set(stage.prepare(screen_context).property_names)
        self._assign_goals(names_by_step)

    @override
    def run(self, context: StepContext) -> str:
        ranking = self._rank_molecules(context)
        stored = context.lake.query(
            f"SELECT * REPLACE (coalesce(methods, [method]) AS methods) {self.build_view_sql(context)} ORDER BY rank"
        )
        if not stored.select(ranking.columns).equals(ranking):
            key = {"job": context.job.name, "step": context.step, "edition": _get_latest_edition(context) + 1}
            context.writer.add({SHORTLISTS: [key | row for row in ranking.iter_rows(named=True)]})
        file_name = f"{context.step}.csv"
        with SqlSession(context.lake) as session, tempfile.TemporaryDirectory() as directory:
            path = Path(directory, file_name)
            write_table([build_shortlist_table(session, self.build_view_sql(context))], path)
            context.lake.write_file(file_name, path.read_bytes())
        return f"{context.lake.uri}/{file_name}"

    @override
    def build_view_sql(self, context: StepContext) -> str:
        return f"{_build_editions_sql(context)} AND edition = {_get_latest_edition(context)}"

    def _assign_goals(self, names_by_step: dict[str, set[str]]) -> dict[str, str]:
        """Return, for each goal, the first step in `names_by_step` that predicts its property."""
        steps_by_goal = {}
        for name in self.goals:
            if not (steps := [step for step, names in names_by_step.items() if name in names]):
                available = "; ".join(
                    f"{step} predicts {', '.join(sorted(names))}" for step, names in names_by_step.items()
                )
                raise InputError(f"`goals` names {name}, which no earlier `screen` predicts: {available}.")
            steps_by_goal[name] = steps[0]
        return steps_by_goal

    def _rank_molecules(self, context: StepContext) -> pl.DataFrame:
        screens = {earlier.step: stage.prepare(earlier) for earlier, stage in _list_earlier_screens(context)}
        steps_by_goal = self._assign_goals({step: set(stage.property_names) for step, stage in screens.items()})
        screens = {step: stage for step, stage in screens.items() if step in steps_by_goal.values()}
        goal_methods = [screens[step].method for step in steps_by_goal.values()]
        with SqlSession(context.lake) as session:
            session.define_view("goals", pa.table({"property": list(steps_by_goal), "method": goal_methods}))
            _define_screened(session, [context, *(replace(context, step=step) for step in screens)])
            goals = {name: _resolve_goal(session, name, goal) for name, goal in self.goals.items()}
            ranges = {name: goal.range for name, goal in goals.items()}
            range_rows = [(name, *limits) for name, limits in ranges.items()]
            session.define_view(
                "ranges", pl.DataFrame(range_rows, ["property", "minimum", "maximum"], orient="row").to_arrow()
            )
            ranking = pl.DataFrame()
            for predictions in _iter_whole_molecules(session.iter_frames(_CANDIDATES_SQL), len(ranges)):
                ranking = sort_ranking(pl.concat([ranking, rank_by_goals(predictions, ranges)])).head(self.size)
            if ranking.is_empty():
                spans = session.query("SELECT property, min(value), max(value) FROM screened GROUP BY ALL ORDER BY ALL")
                predicted = ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, low, high in spans.rows())
                raise InputError(
                    f"No molecule's intervals reach all the goals of step {context.step}: {' and '.join(screens)} "
                    f"gave {predicted or 'no predictions'}. Widen the goals, or screen more molecules."
                )
        methods = list(dict.fromkeys(stage.method for stage in screens.values()))
        return ranking.drop("in_domain").with_columns(
            rank=pl.int_range(1, pl.len() + 1),
            method=pl.lit(methods[0]),
            methods=pl.lit(methods),
            goals=pl.lit(json.dumps({name: goal.model_dump(exclude_none=True) for name, goal in goals.items()})),
        )


def _list_earlier_screens(context: StepContext) -> list[tuple[StepContext, ScreenStage]]:
    """Return the `screen` steps before the step of `context`, last first."""
    steps = list(context.job.steps)
    screens = [
        (replace(context, step=step), stage)
        for step in reversed(steps[: steps.index(context.step)])
        if isinstance(stage := context.job.steps[step], ScreenStage)
    ]
    if not screens:
        raise InputError("`shortlist` needs a `screen` step before it.")
    return screens


def _list_possible_names(targets: Collection[str]) -> set[str]:
    """Return the property names that a model might have after training on the columns `targets`."""
    return {name for target in targets for name in (target, get_property_name(target) or normalize_column_name(target))}


def _define_screened(session: SqlSession, contexts: list[StepContext]) -> None:
    """Define `screened`: the predictions for `goals`, of the molecules that every step in `contexts` selects."""
    conditions = ["molecule_id IN (SELECT molecule_id FROM molecules)"]
    for index, context in enumerate(context for context in contexts if context.stage.select):
        with context.open_session() as step_session:
            batches = map(pa.table, step_session.iter_batches("SELECT molecule_id FROM selected"))
            empty_table = MOLECULES.schema.empty_table().select(["molecule_id"])
            session.define_view(f"selected_{index}", chain([empty_table], batches))
        conditions.append(f"molecule_id IN (FROM selected_{index})")
    session.define_view(
        "screened", f"FROM predictions JOIN goals USING (property, method) WHERE {' AND '.join(conditions)}"
    )


def _resolve_goal(session: SqlSession, name: str, goal: GoalRange | str) -> GoalRange:
    """Return `goal` for the property `name`, with `max` or `min` converted to a range of the view `screened`."""
    if isinstance(goal, GoalRange):
        return goal
    sign = 1 if goal == "max" else -1
    limit_sql = f"SELECT {sign} * coalesce(quantile_cont({sign} * value, {1 - _EXTREME_FRACTION}), 0) FROM screened"
    limit = session.query(f"{limit_sql} WHERE property = {quote_literal(name)}").item()
    return GoalRange(min=limit) if goal == "max" else GoalRange(max=limit)


def _iter_whole_molecules(frames: Iterator[pl.DataFrame], rows_per_molecule: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of `frames` in chunks whose length is a multiple of `rows_per_molecule`."""
    remainder = pl.DataFrame()
    for frame in frames:
        rows = pl.concat([remainder, frame])
        end = len(rows) - len(rows) % rows_per_molecule
        remainder = rows[end:]
        if end:
            yield rows[:end]


def _build_editions_sql(context: StepContext) -> str:
    return f"FROM shortlists WHERE job = {quote_literal(context.job.name)} AND step = {quote_literal(context.step)}"


def _get_latest_edition(context: StepContext) -> int:
    return context.lake.query(f"SELECT coalesce(max(edition), 0) {_build_editions_sql(context)}").item()
