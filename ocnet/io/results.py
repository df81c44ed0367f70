"""The builder of result tables: one row for each item, with a `status` column and the `Failure` of each failed row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from ocnet.errors import Failure

Row = dict[str, Any]

STATUS_OK = "ok"


@dataclass(frozen=True, eq=False)
class ResultTable:
    """Computed rows and their failures.

    Attributes:
        frame: The result columns, followed by `status`: `ok`, or the failure's reason. A failed row is otherwise null.
        failures: The `Failure` of each failed row, by row index.
    """

    frame: pl.DataFrame
    failures: Mapping[int, Failure]

    @classmethod
    def from_columns(cls, columns: pl.DataFrame, failures: Mapping[int, Failure]) -> Self:
        """Build a table from `columns`, replacing each row whose index is in `failures` with nulls."""
        is_ok = pl.Series([index not in failures for index in range(columns.height)], dtype=pl.Boolean)
        statuses = [failures[index].reason if index in failures else STATUS_OK for index in range(columns.height)]
        # `pl.col(name)` would interpret a name such as `*` or `^a$` as a pattern.
        masked = [pl.when(is_ok).then(column).alias(column.name) for column in columns]
        return cls(pl.select(*masked, pl.Series("status", statuses, pl.String)), failures)

    @classmethod
    def from_outcomes(cls, outcomes: Sequence[Row | Failure], schema: Mapping[str, Any]) -> Self:
        """Build a table with one row for each of `outcomes`. `schema` has the column types, without `status`."""
        failures = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Failure)}
        rows = [{} if isinstance(outcome, Failure) else outcome for outcome in outcomes]
        return cls.from_columns(
            pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema), failures
        )

    def iter_outcomes(self) -> Iterator[Row | Failure]:
        """Yield each row as a dictionary, or its `Failure`."""
        for index, row in enumerate(self.frame.iter_rows(named=True)):
            yield self.failures.get(index, row)

    def join_input_columns(self, input_columns: pl.DataFrame) -> pl.DataFrame:
        """Return `input_columns` followed by the results. A conflicting input name gets the prefix `input_`."""
        used_names = {*input_columns.columns, *self.frame.columns}
        new_names = {}
        for name in input_columns.columns:
            if name in self.frame.columns:
                new_name = name
                while new_name in used_names:
                    new_name = f"input_{new_name}"
                used_names.add(new_name)
                new_names[name] = new_name
        return input_columns.rename(new_names).hstack(self.frame)
