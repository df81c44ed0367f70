"""The view `molecule_summary`: each molecule once, with its names, its best label and its newest predictions."""

from collections.abc import Sequence

from ocnet.quantum.labels import GFN2_METHODS_BY_RANK
from ocplatform.lake.schema import CURRENT_METHOD_SQL, FLOAT64, quote_literal
from ocplatform.lake.tables.labels import LABELS

SUMMARY_VIEW = "molecule_summary"
SUMMARY_TABLES = frozenset({"molecules", "origins", "labels", "predictions"})
PROPERTY_NAMES_SQL = f"SELECT DISTINCT property FROM predictions WHERE {CURRENT_METHOD_SQL} ORDER BY property"
_GFN2_METHODS_SQL = ", ".join(map(quote_literal, GFN2_METHODS_BY_RANK))
# Sorts the labels of a molecule, best first. DFT methods are not listed, so they get rank 0.
LABEL_ORDER_SQL = f"(coalesce(list_position([{_GFN2_METHODS_SQL}], method), 0), method, structure_id)"


def build_summary_sql(property_names: Sequence[str]) -> str:
    """Return the view's query, with three columns for each of the predicted `property_names`."""
    label_names = ["method", *(column.name for column in LABELS.columns if column.type == FLOAT64)]
    # Separate aggregates, unlike DISTINCT ON, are not computed for the columns that a query leaves out.
    label_columns = [f"arg_min_null({name}, label_order) AS label_{name}" for name in label_names]
    prediction_columns = [
        f"any_value({column}) FILTER (property = {quote_literal(name)}) AS {_quote_identifier(name + suffix)}"
        for name in property_names
        for column, suffix in (("value", ""), ("lo", "_lo"), ("hi", "_hi"))
    ]
    return f"""
        WITH names AS (
            SELECT molecule_id, string_agg(DISTINCT name, '; ' ORDER BY name) AS names
            FROM origins WHERE name IS NOT NULL GROUP BY molecule_id
        ), best_labels AS (
            SELECT molecule_id, {", ".join(label_columns)}
            FROM (SELECT *, {LABEL_ORDER_SQL} AS label_order FROM labels WHERE {CURRENT_METHOD_SQL})
            GROUP BY molecule_id
        ), first_runs AS (
            SELECT regexp_replace(method, '^v[0-9]+:', '') AS method, min(finished_at) AS first_run
            FROM ledger WHERE stage = 'screen' GROUP BY 1
        ), newest AS (
            SELECT DISTINCT ON (molecule_id, property) *
            FROM predictions LEFT JOIN first_runs USING (method) WHERE {CURRENT_METHOD_SQL}
            ORDER BY molecule_id, property, first_run DESC, method
        ), newest_predictions AS (
            SELECT {", ".join(["molecule_id", *prediction_columns])}, bool_and(in_domain) AS in_domain,
                min(similarity) AS similarity, string_agg(DISTINCT method, '; ' ORDER BY method) AS prediction_methods
            FROM newest GROUP BY molecule_id
        )
        SELECT molecules.molecule_id, names.names, molecules.* EXCLUDE (molecule_id),
            newest_predictions.* EXCLUDE (molecule_id), best_labels.* EXCLUDE (molecule_id)
        FROM molecules LEFT JOIN names USING (molecule_id) LEFT JOIN newest_predictions USING (molecule_id)
            LEFT JOIN best_labels USING (molecule_id)
    """


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
