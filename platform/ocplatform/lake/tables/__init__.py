"""The declarations of the lake's tables. Table and column names are part of the stored format.

- `molecules`: `molecules`, `origins`, `measurements` and `structures`.
- `labels`, `features`: quantum-chemical properties, and the model inputs that are built from them.
- `films`, `transport`: `films` and `dimers`; `couplings` and `mobilities`.
- `predictions`: `predictions` and `shortlists`.
- `proposals`: the molecules of each round of a design.
- `bookkeeping`: `ledger`, `failures`, `selections`, `pins` and `sets`.
- `retired`: the tables of rows whose input was corrected or deleted.

To add a column, append it to its table. `LakeWriter.open_table` adds it to existing lakes.
"""

__all__ = [
    "bookkeeping",
    "features",
    "films",
    "labels",
    "molecules",
    "predictions",
    "proposals",
    "retired",
    "transport",
]
