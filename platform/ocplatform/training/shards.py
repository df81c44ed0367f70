"""Rows of one version of the `features` table, as shards that any worker reads directly from the Parquet files."""

import glob
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ocnet.model.examples import Examples, Shard
from ocplatform.lake.samples import SAMPLE_COLUMNS, decode_samples
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.training.set_targets import SetTargets

SHARD_ROWS = 32_768
_COLUMNS = ["feature_id", "molecule_id", "targets", *(column.name for column in SAMPLE_COLUMNS)]


@dataclass(frozen=True, eq=False)
class _FileSelection:
    path: str
    packed_mask: np.ndarray  # one bit for each row of the file

    @property
    def row_count(self) -> int:
        return int(np.bitwise_count(self.packed_mask).sum())

    def read(self, lake: Lake) -> pa.Table:
        table = pq.read_table(self.path, columns=_COLUMNS, filesystem=lake.filesystem, use_threads=False)
        return table.filter(np.unpackbits(self.packed_mask, count=len(table)).astype(bool))


def plan_shards(session: SqlSession, condition_sql: str, set_targets: SetTargets | None = None) -> list[Shard]:
    """Return shards of the rows in `session` whose `features` columns satisfy `condition_sql`.

    The files are shuffled with a fixed seed, and grouped until a shard has at least `SHARD_ROWS` rows. The columns of
    `set_targets` follow each row's own targets.
    """
    groups: list[list[_FileSelection]] = [[]]
    selections = _select_rows(session, condition_sql)
    for index in np.random.default_rng(0).permutation(len(selections)):
        if _count_rows(groups[-1]) >= SHARD_ROWS:
            groups.append([])
        groups[-1].append(selections[index])
    return [Shard(_count_rows(group), partial(_load_examples, session.lake, group, set_targets)) for group in groups]


def _count_rows(selections: list[_FileSelection]) -> int:
    return sum(selection.row_count for selection in selections)


def _select_rows(session: SqlSession, condition_sql: str) -> list[_FileSelection]:
    lake = session.lake
    session.build_relation(f"FROM features WHERE {condition_sql}")  # Opens the tables, and fixes their versions.
    table = lake.load_table("features", session.versions["features"])
    assert table is not None
    paths = sorted(lake.list_data_files("features", table))
    offsets = np.cumsum([0, *(pq.read_metadata(path, filesystem=lake.filesystem).num_rows for path in paths)])
    mask = np.zeros(offsets[-1], bool)
    uris = [glob.escape(path) if lake.is_local else f"s3://{path}" for path in paths]
    locations = session.connection.sql(
        f"SELECT file_index, file_row_number FROM read_parquet(?, hive_partitioning = false) WHERE {condition_sql}",
        params=[uris],
    )
    for batch in locations.to_arrow_reader():
        file_indices, row_indices = (column.to_numpy() for column in batch.columns)
        mask[offsets[file_indices] + row_indices] = True
    file_masks = zip(paths, np.split(mask, offsets[1:-1]), strict=True)
    return [_FileSelection(path, np.packbits(file_mask)) for path, file_mask in file_masks if file_mask.any()]


def _load_examples(lake: Lake, selections: list[_FileSelection], set_targets: SetTargets | None) -> Examples:
    tables = [selection.read(lake) for selection in selections]
    # Ids are hashes, so this order is random, and independent of how the rows are distributed over the files.
    table = pa.concat_tables(tables, promote_options="permissive").sort_by("feature_id")
    targets = table["targets"].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(table), -1)
    if set_targets:
        targets = np.hstack([targets, set_targets.get_rows(table["molecule_id"])])
    return Examples(decode_samples(table), targets)
