"""The report's shortlists, with a card for each molecule."""

import json
from dataclasses import dataclass

import polars as pl

from ocplatform.lake.schema import Row, quote_literal
from ocplatform.lake.shortlists import build_shortlist_table
from ocplatform.lake.sql import SqlSession
from ocplatform.report.charts import encode_drawing

_LABEL_SYMBOLS = {"homo_ev": "HOMO", "lumo_ev": "LUMO", "s0s1_ev": "S₁", "s0t1_ev": "T₁", "oscillator_strength": "f"}
_MAX_CARD_COUNT = 24
_MAX_SHORTLIST_COUNT = 4


@dataclass(frozen=True)
class PredictionInterval:
    """One prediction. If it has a goal, `bar` has the positions, in percent, on a scale that all cards share."""

    name: str
    value: float
    lo: float
    hi: float
    bar: dict[str, float] | None  # The keys are value, lo, hi, min and max.


@dataclass(frozen=True)
class MoleculeCard:
    """One molecule of a shortlist."""

    row: Row
    drawing: str  # SVG, in base 64.
    predictions: list[PredictionInterval]
    labels: dict[str, float]


@dataclass(frozen=True)
class ShortlistSummary:
    """The first `cards` of a shortlist of `size` molecules."""

    job: str
    step: str
    methods: list[str]
    size: int
    goals: dict[str, dict[str, float]]
    cards: list[MoleculeCard]


def load_shortlist_summaries(session: SqlSession) -> list[ShortlistSummary]:
    """Return the latest edition of each job's last shortlist in `session`. Earlier ones are intermediate results."""
    latest = session.query(f"""
        WITH steps AS (
            SELECT job, step, min(finished_at) AS first_run FROM ledger WHERE stage = 'shortlist' GROUP BY ALL
        ), editions AS (
            SELECT job, step, edition, coalesce(methods, [method]) AS methods, goals, count(*) AS size
            FROM shortlists GROUP BY ALL
        )
        SELECT * FROM (
            SELECT DISTINCT ON (job) * FROM editions LEFT JOIN steps USING (job, step)
            ORDER BY job, first_run DESC, edition DESC
        ) ORDER BY first_run DESC LIMIT {_MAX_SHORTLIST_COUNT}
    """)
    return [_summarize_edition(session, **edition) for edition in latest.drop("first_run").iter_rows(named=True)]


def _summarize_edition(
    session: SqlSession, job: str, step: str, edition: int, methods: list[str], goals: str, size: int
) -> ShortlistSummary:
    predicate = f"job = {quote_literal(job)} AND step = {quote_literal(step)} AND edition = {edition}"
    table = build_shortlist_table(session, f"FROM shortlists WHERE {predicate} AND rank <= {_MAX_CARD_COUNT}")
    ranges = json.loads(goals)
    names = [*ranges, *(name for name in table.columns if f"{name}_lo" in table.columns and name not in ranges)]
    cards = [
        MoleculeCard(
            row,
            encode_drawing(row["smiles"]),
            [_build_interval(name, row, table, ranges.get(name)) for name in names if row.get(name) is not None],
            {symbol: value for name, symbol in _LABEL_SYMBOLS.items() if (value := row[f"label_{name}"]) is not None},
        )
        for row in table.iter_rows(named=True)
    ]
    return ShortlistSummary(job, step, methods, size, ranges, cards)


def _build_interval(name: str, row: Row, table: pl.DataFrame, goal: dict[str, float] | None) -> PredictionInterval:
    values = {"value": row[name], "lo": row[f"{name}_lo"], "hi": row[f"{name}_hi"]}
    if goal is None:
        return PredictionInterval(name, **values, bar=None)
    limits = [*table[f"{name}_lo"].drop_nulls(), *table[f"{name}_hi"].drop_nulls(), *goal.values()]
    start, stop = min(limits), max(limits)
    markers = {"min": start, "max": stop} | goal | values
    bar = {key: 100 * (value - start) / (stop - start or 1) for key, value in markers.items()}
    return PredictionInterval(name, **values, bar=bar)
