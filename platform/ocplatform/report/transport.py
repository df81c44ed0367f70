"""The report's transport section: coupling against distance, and the mobilities of films."""

from ocplatform.lake.schema import Row
from ocplatform.lake.sql import SqlSession
from ocplatform.report.charts import COLORS, Chart, plot_scatter

_POINTS_PER_METHOD = 4000
_MAX_MOBILITY_COUNT = 24


def plot_couplings(session: SqlSession) -> list[Chart]:
    """Plot a sample of the couplings in `session` against distance.

    Only the most frequent pair rule is shown, since each rule defines the distance differently.
    """
    sample = session.query(f"""
        WITH rule AS (SELECT method FROM dimers GROUP BY ALL ORDER BY count(*) DESC, method LIMIT 1),
        methods AS (
            SELECT couplings.method, count(*) AS size,
                min_by((distance_angstrom, homo_mev, lumo_mev), dimer_id, {_POINTS_PER_METHOD}) AS points
            FROM couplings JOIN (FROM dimers SEMI JOIN rule USING (method)) USING (dimer_id)
            GROUP BY ALL ORDER BY size DESC, 1 LIMIT {len(COLORS)}
        )
        SELECT (FROM rule) AS rule, method, point[1] AS distance, point[2] AS "HOMO", point[3] AS "LUMO"
        FROM (SELECT method, size, unnest(points) AS point FROM methods) ORDER BY size DESC, method, distance
    """)
    if sample.is_empty():
        return []
    methods = {str(method): rows for (method,), rows in sample.group_by("method", maintain_order=True)}
    return [
        plot_scatter(
            f"{orbital} coupling",
            {method: (rows["distance"], rows[orbital].clip(1e-3).log10()) for method, rows in methods.items()},
            "distance (Å)",
            "log₁₀ |J| / meV",
            note=f"pairs by {sample['rule'][0]}",
        )
        for orbital in ("HOMO", "LUMO")
    ]


def list_highest_mobilities(session: SqlSession) -> list[Row]:
    """Return the highest rows of `mobilities` in `session`, with each molecule's name or SMILES."""
    return session.query(f"""
        WITH best AS (FROM mobilities ORDER BY mobility_cm2_vs DESC, mobility_id LIMIT {_MAX_MOBILITY_COUNT}),
        names AS (SELECT molecule_id, min(name) AS name FROM origins SEMI JOIN best USING (molecule_id) GROUP BY ALL)
        SELECT best.*, coalesce(name, smiles) AS molecule, pow(10, error_log10) AS error_factor
        FROM best JOIN molecules USING (molecule_id) LEFT JOIN names USING (molecule_id)
        ORDER BY mobility_cm2_vs DESC, mobility_id
    """).to_dicts()
