"""A shortlist joined with its molecules' names, predictions and labels."""

import polars as pl

from ocplatform.lake.dialect.summary import LABEL_ORDER_SQL
from ocplatform.lake.schema import CURRENT_METHOD_SQL
from ocplatform.lake.sql import SqlSession

LABEL_COLUMNS = ("homo_ev", "lumo_ev", "s0s1_ev", "s0t1_ev", "oscillator_strength")


def build_shortlist_table(session: SqlSession, shortlist_sql: str) -> pl.DataFrame:
    """Return one row for each row of `shortlists` that `shortlist_sql` selects in `session`, in order of rank.

    The columns are the molecule, each predicted property with its interval, and the label at the best level of theory.
    If several models were ranked, `in_domain` is true only if it is for all of them, and `similarity` is the lowest.
    """
    predictions = session.query(f"""
        WITH entries AS (SELECT molecule_id, coalesce(methods, [method]) AS methods FROM ({shortlist_sql}))
        SELECT predictions.*, list_position(methods, method) AS precedence
        FROM predictions JOIN entries USING (molecule_id) WHERE precedence > 0 ORDER BY precedence, property
    """)
    table = session.query(f"""
        WITH entries AS ({shortlist_sql}),
        names AS (SELECT molecule_id, min(name) AS name FROM origins SEMI JOIN entries USING (molecule_id) GROUP BY 1),
        best AS (
            SELECT DISTINCT ON (molecule_id) molecule_id, method, {", ".join(LABEL_COLUMNS)}
            FROM labels SEMI JOIN entries USING (molecule_id) WHERE {CURRENT_METHOD_SQL}
            ORDER BY molecule_id, {LABEL_ORDER_SQL}
        )
        SELECT rank, name, smiles, source, molecule_id, meets_goals, chance, best.method AS label_method,
            {", ".join(f"{name} AS label_{name}" for name in LABEL_COLUMNS)}
        FROM entries JOIN molecules USING (molecule_id) LEFT JOIN names USING (molecule_id)
            LEFT JOIN best USING (molecule_id)
        ORDER BY rank
    """)
    predicted_columns = predictions.group_by("molecule_id").agg(
        pl.col("in_domain").all(),
        pl.col("similarity").min(),
        pl.col("model").unique(maintain_order=True).str.join(", "),
        pl.col("solvent").drop_nulls().first(),
    )
    preferred = predictions.unique(["molecule_id", "property"], keep="first", maintain_order=True)
    for (name,), rows in preferred.group_by("property", maintain_order=True):
        values = rows.select("molecule_id", **{str(name): "value", f"{name}_lo": "lo", f"{name}_hi": "hi"})
        predicted_columns = predicted_columns.join(values, "molecule_id", "left")
    label_names = [name for name in table.columns if name.startswith("label_")]
    joined = table.join(predicted_columns, "molecule_id", "left", maintain_order="left")
    return joined.select(pl.exclude(label_names), *label_names)
