"""Compaction of the tables, and deletion of the files that no current or pinned version needs."""

import time

import polars as pl

from ocplatform.lake.catalog import get_declared_tables, get_table
from ocplatform.lake.commit import WRITER_PROPERTIES, LakeWriter
from ocplatform.lake.store import HEARTBEAT_DIRECTORY, PENDING_DIRECTORY, Lake

# A large step already commits files of about this size, which compaction then leaves alone.
_TARGET_FILE_BYTES = 64 << 20
# Each task holds a decoded file, so the default of one task for each core would need too much memory.
_COMPACTION_TASK_COUNT = 2


def maintain_lake(lake: Lake, keep_hours: int) -> pl.DataFrame:
    """Compact and vacuum every table of `lake`, and return the file counts by table.

    Replaced files are kept for `keep_hours`. It is safe beside a running job if no commit or query takes that long.
    """
    writer = LakeWriter(lake)
    writer.recover_pending_commit()
    rows = []
    for name in lake.get_versions(*get_declared_tables()):
        table = writer.open_table(get_table(name))
        initial_file_count = len(table.file_uris())
        table.optimize.compact(
            target_size=_TARGET_FILE_BYTES,
            max_concurrent_tasks=_COMPACTION_TASK_COUNT,
            writer_properties=WRITER_PROPERTIES,
        )
        table.create_checkpoint()
        pinned_versions = lake.scan("pins").filter(table_name=name).collect()["version"].to_list()
        deleted_files = table.vacuum(
            keep_hours,
            dry_run=False,
            enforce_retention_duration=False,
            full=True,
            keep_versions=pinned_versions or None,
        )
        rows.append((name, initial_file_count, len(table.file_uris()), len(deleted_files), len(pinned_versions)))
    writer.recover_pending_commit()
    for directory in (PENDING_DIRECTORY, HEARTBEAT_DIRECTORY):  # Killed jobs leave files in both.
        for file in lake.list_files(directory):
            if time.time() - file.mtime_ns / 1e9 > 3600 * keep_hours:
                lake.delete_file(f"{directory}/{file.base_name}")
    return pl.DataFrame(rows, ["table", "files_before", "files_now", "files_deleted", "pinned_versions"], orient="row")
