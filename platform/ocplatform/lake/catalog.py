"""The declared tables, by name."""

from collections.abc import Mapping

from ocnet.errors import InputError
from ocplatform.lake.schema import Table
from ocplatform.lake.tables.bookkeeping import FAILURES, LEDGER, PINS, SELECTIONS, SETS
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MEASUREMENTS, MOLECULES, ORIGINS, STRUCTURES
from ocplatform.lake.tables.predictions import PREDICTIONS, SHORTLISTS
from ocplatform.lake.tables.proposals import PROPOSALS
from ocplatform.lake.tables.retired import RETIRED_TABLES
from ocplatform.lake.tables.transport import COUPLINGS, MOBILITIES

_TABLES = (
    *(COUPLINGS, DIMERS, FAILURES, FEATURES, FILMS, LABELS, LEDGER, MEASUREMENTS, MOBILITIES, MOLECULES, ORIGINS),
    *(PINS, PREDICTIONS, PROPOSALS, SELECTIONS, SETS, SHORTLISTS, STRUCTURES),
    *RETIRED_TABLES.values(),
)
_TABLES_BY_NAME = {table.name: table for table in _TABLES}


def get_declared_tables() -> Mapping[str, Table]:
    """Return every table by name, whether or not a lake has created it."""
    return _TABLES_BY_NAME


def get_table(name: str) -> Table:
    """Return the table `name`, or raise `InputError` if there is none."""
    if name not in _TABLES_BY_NAME:
        raise InputError(f"There is no table {name}. {format_table_names()}")
    return _TABLES_BY_NAME[name]


def format_table_names() -> str:
    """Return a sentence that lists the tables of current rows, for error messages."""
    return f"The tables are: {', '.join(table.name for table in _TABLES if table not in RETIRED_TABLES.values())}."
