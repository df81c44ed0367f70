"""Keeps the tables consistent with `origins`, which lists the current rows of every ingested file.

A row is stale if the molecule or the geometry that it derives from is in no set. Stale rows are moved to
`retired_<table>`, so that no reader needs a filter, and are moved back if their input returns. The ledger is not
changed, so nothing is computed twice. Every move is idempotent: the next call completes an interrupted one.
"""

from itertools import batched

from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import Table, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.bookkeeping import FAILURES
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES
from ocplatform.lake.tables.predictions import PREDICTIONS, SHORTLISTS
from ocplatform.lake.tables.retired import RETIRED_TABLES
from ocplatform.lake.tables.transport import COUPLINGS, MOBILITIES

_MAX_IDS_PER_PREDICATE = 10_000


def _select_with_retired(columns: str, table: Table) -> str:
    return f"(SELECT {columns} FROM {table.name} UNION ALL SELECT {columns} FROM {RETIRED_TABLES[table].name})"


# Each query reads current and retired rows alike, so its result does not depend on which rows have been moved.
# A generated molecule (one with a `family`) is never removed from its set.
_STALE_ID_QUERIES = {
    "stale_molecules": f"""
        SELECT molecule_id AS id FROM {_select_with_retired("molecule_id, family", MOLECULES)}
        ANTI JOIN origins USING (molecule_id) WHERE family IS NULL
    """,
    # A label is current while a set has its molecule with the same starting geometry, or, like the label, with none.
    "stale_structures": f"""
        WITH inputs AS (
            FROM {_select_with_retired("structure_id, molecule_id, method", STRUCTURES)} WHERE method = 'input'
        ), candidates AS (
            SELECT molecule_id FROM inputs UNION SELECT id FROM stale_molecules
        ), starts AS (
            SELECT molecule_id, coalesce(structure_id, '') AS start_id
            FROM origins SEMI JOIN candidates USING (molecule_id)
        ), derived AS (
            SELECT structure_id, molecule_id, structure_id AS start_id FROM inputs
            UNION ALL SELECT structure_id, molecule_id, coalesce(start_id, '')
            FROM {_select_with_retired("structure_id, molecule_id, start_id", LABELS)}
            SEMI JOIN candidates USING (molecule_id)
        )
        SELECT structure_id AS id FROM derived ANTI JOIN starts USING (molecule_id, start_id)
    """,
    "stale_films": f"""
        SELECT film_id AS id FROM {_select_with_retired("film_id, molecule_id", FILMS)}
        WHERE molecule_id IN (FROM stale_molecules)
    """,
    "stale_feature_sources": f"""
        SELECT dimer_id AS id FROM {_select_with_retired("dimer_id, film_id", DIMERS)}
        WHERE film_id IN (FROM stale_films) UNION ALL FROM stale_structures
    """,
}
# A row of the table is stale if the value in the column is among these ids.
_STALENESS_RULES = (
    (FEATURES, "source_id", "stale_feature_sources"),
    (MOBILITIES, "film_id", "stale_films"),
    (COUPLINGS, "film_id", "stale_films"),
    (DIMERS, "film_id", "stale_films"),
    (FILMS, "film_id", "stale_films"),
    (PREDICTIONS, "molecule_id", "stale_molecules"),
    (FAILURES, "item", "stale_molecules"),
    (LABELS, "structure_id", "stale_structures"),
    (STRUCTURES, "structure_id", "stale_structures"),
    (MOLECULES, "molecule_id", "stale_molecules"),
)


def retire_stale_rows(writer: LakeWriter) -> None:
    """Retire the stale rows in the lake of `writer`, delete stale shortlist entries, and call `restore_rows`."""
    writer.recover_pending_commit()
    with SqlSession(writer.lake) as session:
        if _define_stale_ids(session):
            for predicate in _build_predicates(session, SHORTLISTS, "molecule_id", "IN (FROM stale_molecules)"):
                writer.delete(SHORTLISTS, predicate)
            for table, column, stale_ids in _STALENESS_RULES:
                for predicate in _build_predicates(session, table, column, f"IN (FROM {stale_ids})"):
                    writer.move(table, RETIRED_TABLES[table], predicate)
    # This also returns the rows of any molecule that a concurrent job has ingested in the meantime.
    restore_rows(writer)


def restore_rows(writer: LakeWriter) -> None:
    """Move back the retired rows in the lake of `writer` whose input is in a set again."""
    existing_names = writer.lake.get_versions(*(table.name for table in RETIRED_TABLES.values()))
    if not existing_names:
        return
    writer.recover_pending_commit()
    with SqlSession(writer.lake) as session:
        _define_stale_ids(session)
        for table, column, stale_ids in reversed(_STALENESS_RULES):
            if (retired := RETIRED_TABLES[table]).name in existing_names:
                for predicate in _build_predicates(session, retired, column, f"NOT IN (FROM {stale_ids})"):
                    writer.move(retired, table, predicate)


def _define_stale_ids(session: SqlSession) -> bool:
    """Materialize each of `_STALE_ID_QUERIES` in `session`, and return whether any id is stale."""
    stale_count = 0
    for name, sql in _STALE_ID_QUERIES.items():
        ids = session.query(sql)
        session.define_view(name, ids.to_arrow())
        stale_count += len(ids)
    return stale_count > 0


def _build_predicates(session: SqlSession, table: Table, column: str, condition: str) -> list[str]:
    """Return predicates that list the values of `column` in `table` that meet `condition`. Delta takes no subquery."""
    ids = session.query(f"SELECT DISTINCT {column} FROM {table.name} WHERE {column} {condition}")[column]
    chunks = batched(ids, _MAX_IDS_PER_PREDICATE, strict=False)
    return [f"{column} IN ({', '.join(map(quote_literal, chunk))})" for chunk in chunks]
