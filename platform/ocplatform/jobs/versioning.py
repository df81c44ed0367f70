"""Keeps the rows of different algorithm versions from mixing under one `method`.

The rows of the current version have the plain method, such as `gfn2-xtb`. Before a newer version commits its first
row, the existing rows are renamed to `v1:gfn2-xtb`.
"""

from ocnet.errors import InputError
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.stage import MapStage
from ocplatform.lake.catalog import get_declared_tables
from ocplatform.lake.schema import quote_literal
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import LEDGER


def rename_superseded_rows(stage: MapStage, context: StepContext) -> None:
    """Rename the method of the rows that an older algorithm version of `stage` wrote to `context`'s lake.

    Raises:
        InputError: If a newer version than the stage's has written to the lake.
    """
    lake = context.lake
    stored_version = _query_stored_version(lake, stage)
    if stored_version is None or stored_version == stage.algorithm_version:
        return
    if stored_version > stage.algorithm_version:
        raise InputError(
            f"The lake has rows of {stage.method!r} from algorithm version {stored_version}, but this OCNet "
            f"implements version {stage.algorithm_version}. Upgrade OCNet."
        )

    def is_superseded() -> bool:  # False once a concurrent job has committed rows of the new version.
        return _query_stored_version(lake, stage) == stored_version

    for table in get_declared_tables().values():
        if table != LEDGER and "method" in table.schema.names and lake.load_table(table.name):
            context.writer.rename_method(table, stage.method, f"v{stored_version}:{stage.method}", is_superseded)


def _query_stored_version(lake: Lake, stage: MapStage) -> int | None:
    """Return the highest algorithm version of `stage`'s method in the ledger of `lake`."""
    return lake.query(
        rf"""
        SELECT max(coalesce(try_cast(regexp_extract(method, '^v(\d+):', 1) AS INTEGER), 1))
        FROM (SELECT DISTINCT method FROM ledger WHERE stage = {quote_literal(stage.stage_name)})
        WHERE regexp_replace(method, '^v\d+:', '') = {quote_literal(stage.method)}
        """
    ).item()
