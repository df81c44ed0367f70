"""A step's `select`. Its result is stored in the lake, so that ties, `random()` and later steps cannot change it."""

from collections.abc import Collection

import pyarrow as pa

from ocnet.errors import InputError
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import Table, compute_stable_id
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.bookkeeping import SELECTIONS


def define_selected(
    session: SqlSession,
    table: Table,
    select: str,
    views: list[str],
    excluded_steps: Collection[tuple[str, str]],
    writer: LakeWriter | None,
) -> None:
    """Define the view `selected`: the rows of `table` whose id `select` returns.

    Args:
        session: The session in which to define it.
        table: The step's input table.
        select: The query. It is evaluated again only once other work has written to a table that it reads.
        views: The SQL of the earlier steps that `select` reads, already defined in `session`.
        excluded_steps: The (job, step) pairs whose writes do not count as other work.
        writer: Commits a new selection. None for a dry run.
    """
    column = find_selection_column(session, select, table)
    session.define_view("new_selection", select)
    table_names = find_selection_tables(session, select, views)
    counts = session.lake.query("SELECT job, step, tables, count(*) FROM ledger WHERE ok GROUP BY ALL")
    upstream_unit_count = sum(
        unit_count
        for job, step, output_tables, unit_count in counts.rows()
        if (job, step) not in excluded_steps and table_names & set(output_tables.split(","))
    )
    selection_id = compute_stable_id(select, views, column, upstream_unit_count)
    ids_sql = f"SELECT chosen FROM selections WHERE selection_id = '{selection_id}'"
    if session.lake.query(f"{ids_sql} LIMIT 1").is_empty():
        if writer:
            columns = f"'{selection_id}' selection_id, row_number() OVER () - 1 AS position, {column} chosen"
            if batches := list(session.iter_batches(f"SELECT {columns} FROM new_selection")):
                writer.add({SELECTIONS: pa.Table.from_batches(batches)})
        else:
            ids_sql = f"SELECT {column} FROM new_selection"
    session.define_view("selected", f"FROM {table.name} WHERE {column} IN ({ids_sql})")


def find_selection_tables(session: SqlSession, select: str, views: list[str]) -> set[str]:
    """Return the names of the lake tables that `select` reads in `session`, directly or through `views`."""
    return {name for sql in (select, *views) for name in session.find_tables(sql)}


def find_selection_column(session: SqlSession, select: str, table: Table) -> str:
    """Return the first id column of `table` in the result of `select`, which is bound in `session` but not run.

    Raises:
        InputError: If `select` is invalid or returns no such column.
    """
    id_columns = [name for name in table.schema.names if name.endswith("_id")]
    result_columns = [name.lower() for name in session.build_relation(select).columns]
    if column := next((name for name in result_columns if name in id_columns), None):
        return column
    raise InputError(f"`select` must return {' or '.join(id_columns)}; it returns {', '.join(result_columns)}.")
