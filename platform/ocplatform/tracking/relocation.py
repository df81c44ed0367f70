"""The update of MLflow's artifact paths after a lake has been moved or copied.

MLflow stores absolute paths and has no API to change them. This is the only code that writes its tables directly.
It runs when a training run starts and in `ocnet maintain`. Read commands derive the paths from the lake's location.
"""

import sqlite3
from contextlib import closing

from ocplatform.tracking.store import EXPERIMENT_NAME, TrackingStore

_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def relocate_artifacts(tracking: TrackingStore) -> bool:
    """Point the artifact paths in `tracking` at the lake's current location, and return whether they changed.

    A tracking server, or a lake without a database, is left unchanged.
    """
    if tracking.uri or not tracking.exists:
        return False
    experiment = tracking.client.get_experiment_by_name(EXPERIMENT_NAME)
    if not experiment or experiment.artifact_location == tracking.artifact_location:
        return False
    prefixes = {"old": experiment.artifact_location, "new": tracking.artifact_location}
    with closing(sqlite3.connect(tracking.database_path)) as connection, connection:
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column}, :old) = 1",
                prefixes,
            )
    return True
