"""For each table that depends on ingested files, a table of the rows whose input was corrected or deleted."""

from ocplatform.lake.schema import Table
from ocplatform.lake.tables.bookkeeping import FAILURES
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.films import DIMERS, FILMS
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES
from ocplatform.lake.tables.predictions import PREDICTIONS
from ocplatform.lake.tables.transport import COUPLINGS, MOBILITIES

RETIRED_TABLES = {
    table: Table(f"retired_{table.name}", f"row of {table.name} whose input was removed", table.key, table.columns)
    for table in (MOLECULES, STRUCTURES, LABELS, FEATURES, PREDICTIONS, FILMS, DIMERS, COUPLINGS, MOBILITIES, FAILURES)
}
