"""The report's aggregates: row counts, the funnel, failures, and distributions of sizes, elements and properties."""

import math

import numpy as np

from ocplatform.lake.schema import CURRENT_METHOD_SQL, Row, get_column_unit, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.report.charts import COLORS, Chart, plot_histogram

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 10, 40
_MAX_FUNNEL_ROW_COUNT = 16
_MAX_REASON_COUNT = 12
_MAX_MEASURED_PROPERTY_COUNT = 6
_ELEMENT_SAMPLE_SIZE = 50_000
_LABEL_TITLES = {
    "gap_ev": "HOMO–LUMO gap",
    "homo_ev": "HOMO",
    "s0s1_ev": "Lowest singlet",
    "s0t1_ev": "Lowest triplet",
    "hole_reorg_ev": "Hole reorganization energy",
    "electron_reorg_ev": "Electron reorganization energy",
}


def count_rows(session: SqlSession) -> dict[str, int]:
    """Return the row count of each main table in `session` that is not empty."""
    tables = ("molecules", "measurements", "labels", "films", "couplings", "predictions", "failures")
    counts = session.query(f"SELECT {', '.join(f'(SELECT count(*) FROM {name}) AS {name}' for name in tables)}")
    return {name: count for name, count in counts.row(0, named=True).items() if count}


def summarize_funnel(session: SqlSession) -> list[Row]:
    """Count, for each stage and method in `session`, the molecules that passed and the items that failed."""
    return session.query(f"""
        WITH passed(position, stage, title, method, molecule_count) AS (
            SELECT 0, 'generate', 'Generated', NULL, count(*) FROM molecules WHERE family IS NOT NULL
            UNION ALL SELECT 1, 'ingest', 'Ingested', NULL, count(*) FROM molecules WHERE family IS NULL
            UNION ALL SELECT 2, 'screen', 'Screened', method, count(DISTINCT hash(molecule_id))
                FROM predictions WHERE {CURRENT_METHOD_SQL} GROUP BY ALL
            UNION ALL SELECT 3, 'label', 'Labeled', method, count(DISTINCT hash(molecule_id))
                FROM labels WHERE {CURRENT_METHOD_SQL} GROUP BY ALL
            UNION ALL SELECT 4, 'films', 'Made into films', NULL, count(DISTINCT molecule_id) FROM films
        ), failed AS (
            SELECT stage, if(stage IN ('screen', 'label'), method, NULL) AS method, count(*) AS item_count
            FROM failures WHERE stage IN ('generate', 'ingest', 'screen', 'label', 'films') AND {CURRENT_METHOD_SQL}
            GROUP BY ALL
        )
        SELECT coalesce(title, 'Failed in ' || failed.stage) AS title, coalesce(passed.method, failed.method) AS method,
            coalesce(molecule_count, 0) AS passed_count, coalesce(item_count, 0) AS failed_count
        FROM passed FULL JOIN failed ON passed.stage = failed.stage AND passed.method IS NOT DISTINCT FROM failed.method
        WHERE passed_count + failed_count > 0
        ORDER BY least(position, 2), passed_count + failed_count DESC, position, 2 LIMIT {_MAX_FUNNEL_ROW_COUNT}
    """).to_dicts()


def count_failures(session: SqlSession) -> list[Row]:
    """Count the failures in `session` by stage and kind, with the most frequent reason of each."""
    return session.query(f"""
        SELECT stage, kind, count(*) AS count, left(mode(reason ORDER BY reason), 200) AS reason
        FROM failures WHERE {CURRENT_METHOD_SQL} GROUP BY ALL ORDER BY count DESC, stage, kind LIMIT {_MAX_REASON_COUNT}
    """).to_dicts()


def compute_element_fractions(session: SqlSession) -> list[Row]:
    """Return the fraction of a sample of the molecules in `session` that contains each element but hydrogen."""
    return session.query(rf"""
        WITH sample AS (SELECT molecule_id, smiles FROM molecules ORDER BY molecule_id LIMIT {_ELEMENT_SAMPLE_SIZE}),
        atoms AS (
            SELECT molecule_id, unnest(list_distinct(regexp_extract_all(smiles, '\[.*?\]|Cl|Br|[A-Za-z]'))) AS atom
            FROM sample
        ), symbols AS (SELECT molecule_id, regexp_extract(atom, '[A-Za-z][a-z]?') AS symbol FROM atoms)
        SELECT upper(symbol[1]) || symbol[2:] AS element,
            count(DISTINCT molecule_id) / (SELECT count(*) FROM sample) AS fraction
        FROM symbols WHERE symbol != 'H' GROUP BY ALL ORDER BY fraction DESC, element LIMIT 16
    """).to_dicts()


def plot_sizes(session: SqlSession) -> list[Chart]:
    """Plot the heavy-atom counts and molar masses of the molecules in `session`, by source."""
    return [
        *_plot_distribution(session, "Size", "heavy atoms", "SELECT source, heavy_atoms FROM molecules"),
        *_plot_distribution(session, "Molar mass", "g/mol", "SELECT source, mol_weight FROM molecules"),
    ]


def plot_properties(session: SqlSession) -> list[Chart]:
    """Plot the labels in `session` by method, then the most frequent measured properties by set."""
    charts = []
    for name, title in _LABEL_TITLES.items():
        values_sql = f"SELECT method, {name} FROM labels WHERE {CURRENT_METHOD_SQL}"
        charts += _plot_distribution(session, title, get_column_unit(name), values_sql)
    measured_properties = session.query(
        f"SELECT property FROM measurements GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT {_MAX_MEASURED_PROPERTY_COUNT}"
    )
    for name in measured_properties["property"]:
        values_sql = f"SELECT source, value FROM measurements WHERE property = {quote_literal(name)}"
        charts += _plot_distribution(session, f"{name}, as ingested", get_column_unit(name) or name, values_sql)
    return charts


def _plot_distribution(session: SqlSession, title: str, unit: str, values_sql: str) -> list[Chart]:
    """Plot a histogram of the second column of `values_sql`, grouped by the first. Without values there is no chart."""
    with_clause = f"WITH input(name, value) AS ({values_sql}), finite AS (FROM input WHERE isfinite(value))"
    # The outer bins include the outliers, which would otherwise compress the rest of the histogram.
    limits_sql = f"{with_clause} SELECT count(*), quantile_disc(value, [0.001, 0.999]) FROM finite"
    value_count, limits = session.query(limits_sql).row(0)
    if not value_count:
        return []
    bin_count = int(np.clip(2 * value_count ** (1 / 3), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    low, high = limits
    width = (high - low) / bin_count or 1
    if isinstance(low, int):  # Every bin must span the same number of integers.
        width = math.ceil((high - low + 1) / bin_count)
        low, bin_count = low - 0.5, math.ceil((high - low + 1) / width)
    counts = session.query(f"""{with_clause}
        SELECT name,
            greatest(0, least({bin_count - 1}, floor((value - ({low}::DOUBLE)) / {width}::DOUBLE)))::INT AS bin,
            count(*) AS count, sum(count(*)) OVER (PARTITION BY name)::BIGINT AS total
        FROM finite GROUP BY 1, 2 ORDER BY total DESC, name
    """)
    groups = {
        f"{name[:32]} ({total:,})": np.bincount(group["bin"], group["count"], bin_count).astype(float)
        for (name, total), group in list(counts.group_by("name", "total", maintain_order=True))[: len(COLORS)]
    }
    return [plot_histogram(title, low + width * np.arange(bin_count + 1), groups, unit)]
