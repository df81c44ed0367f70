"""The values of ingested data sets as additional targets of pretraining."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocnet.errors import InputError
from ocplatform.lake.schema import quote_literal
from ocplatform.lake.sql import SqlSession


@dataclass(frozen=True, eq=False)
class SetTargets:
    """One target for each pair of set and property, so that two levels of theory never share an output."""

    names: list[str]  # `SET/PROPERTY`
    molecule_ids: pa.Array
    values: np.ndarray  # (molecules, targets): standardized, and NaN where a set lacks the molecule

    @property
    def digest(self) -> str:
        """Changes with the names, the molecules and their values."""
        text = "\n".join([*self.names, *self.molecule_ids.to_pylist()])
        return hashlib.sha256(text.encode() + self.values.tobytes()).hexdigest()[:32]

    def get_rows(self, molecule_ids: pa.ChunkedArray) -> np.ndarray:
        """Return the values (rows, targets) of `molecule_ids`, with NaN for a molecule that is in no set."""
        indices = pc.index_in(molecule_ids, self.molecule_ids).fill_null(-1).to_numpy()
        return np.where(indices[:, None] >= 0, self.values[indices], np.float32("nan"))


def read_set_targets(session: SqlSession, set_names: Sequence[str], molecule_ids_sql: str) -> SetTargets:
    """Read the training rows of ingested sets from `measurements`. Rows split as valid or test are never read.

    Args:
        session: Fixes the version of `measurements`.
        set_names: The sets' names.
        molecule_ids_sql: Selects the molecules to read. A molecule's repeated values are replaced by their median.

    Raises:
        InputError: A set has no training value for any of the molecules.
    """
    rows = session.query(
        f"""
        SELECT source, source || '/' || property AS target, molecule_id, median(value) AS value FROM measurements
        WHERE source IN ({", ".join(map(quote_literal, set_names))}) AND molecule_id IN ({molecule_ids_sql})
            AND lower(coalesce(split, 'train')) IN ('train', 'training')
        GROUP BY ALL ORDER BY target, molecule_id
        """
    )
    if missing_names := sorted(set(set_names) - set(rows["source"])):
        raise InputError(
            f"`sets`: {missing_names[0]!r} has no training value for a molecule with features. "
            "Give the name of an ingested set, and run `label` and `features` on its molecules."
        )
    table = rows.pivot("target", index="molecule_id", values="value").sort("molecule_id")
    values = table.drop("molecule_id").to_numpy()
    deviations = np.nanstd(values, axis=0)
    standardized = (values - np.nanmean(values, axis=0)) / np.where(deviations > 0, deviations, 1)
    molecule_ids = pa.array(table["molecule_id"].to_list(), pa.string())
    return SetTargets(table.columns[1:], molecule_ids, standardized.astype(np.float32))
