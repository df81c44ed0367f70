"""The report's designs: progress by round, and the best proposals with their parents."""

from dataclasses import dataclass

import polars as pl

from ocnet.design.goals import add_derived_columns, list_source_columns, meets_goals, parse_goal
from ocplatform.lake.schema import Row, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.report.charts import Chart, encode_drawing, plot_lines, plot_scatter

_MAX_DESIGN_COUNT = 3
_MAX_CARD_COUNT = 12


@dataclass(frozen=True)
class DesignSummary:
    """One design. Each of `cards` is a proposal with its goal `values`, its `drawing` and its `parent_drawing`."""

    job: str
    step: str
    method: str
    goals: list[str]
    charts: list[Chart]
    cards: list[Row]


def load_design_summaries(session: SqlSession) -> list[DesignSummary]:
    """Summarize the designs in `session` that have the most proposals."""
    designs = session.query(f"""
        SELECT design_id, min(job) AS job, min(step) AS step, min(method) AS method, min(goals) AS goal_texts
        FROM proposals GROUP BY design_id ORDER BY count(*) DESC, design_id LIMIT {_MAX_DESIGN_COUNT}
    """)
    return [_summarize_design(session, **design) for design in designs.iter_rows(named=True)]


def _summarize_design(
    session: SqlSession, design_id: str, job: str, step: str, method: str, goal_texts: list[str]
) -> DesignSummary:
    goals = [parse_goal(text) for text in goal_texts]
    proposals = add_derived_columns(
        session.query(f"""
            SELECT DISTINCT ON (round, rank) round, rank, smiles, parent_smiles, sa_score,
                labels.structure_id IS NOT NULL AS is_labeled, {", ".join(list_source_columns(goals))}
            FROM proposals JOIN molecules USING (molecule_id) LEFT JOIN labels USING (molecule_id, method)
            WHERE design_id = {quote_literal(design_id)} ORDER BY round, rank, labels.structure_id
        """)
    )
    proposals = proposals.with_columns(meets_goals(proposals, goals))
    totals = proposals.group_by("round").agg(pl.sum("is_labeled", "meets_goals")).sort("round")
    series = {"labeled": (totals["round"], totals["is_labeled"].cum_sum())}
    if any(not goal.direction for goal in goals):
        series["meeting the goals"] = totals["round"], totals["meets_goals"].cum_sum()
    charts = [plot_lines("Progress", series, "round", "molecules so far")]
    labeled = proposals.filter("is_labeled")
    for goal in goals:
        charts.append(plot_scatter(goal.column, {"": (labeled["round"], labeled[goal.column])}, "round", goal.column))

    # Within the ranges, order by the goals that have a direction, and then by the ease of synthesis.
    extremes = [-goal.direction * pl.col(goal.column) for goal in goals if goal.direction]
    best = labeled.sort(~pl.col("meets_goals"), *extremes, "sa_score", "round", "rank", nulls_last=True)
    cards = [
        row
        | {"values": {goal.column: row[goal.column] for goal in goals}}
        | {"drawing": encode_drawing(row["smiles"]), "parent_drawing": encode_drawing(row["parent_smiles"])}
        for row in best.head(_MAX_CARD_COUNT).iter_rows(named=True)
    ]
    return DesignSummary(job, step, method, goal_texts, charts, cards)
