"""The Delta lake: table schemas, commits and queries.

- `store`: `Lake`, the address of a lake, with its tables and files.
- `schema`, `tables`, `catalog`: how a table is declared, the declarations, and their lookup by name.
- `commit`: `LakeWriter`, the only code that commits to Delta. `key_index` finds duplicate keys for it.
- `retirement`: moves rows whose input was corrected or deleted out of the tables, and back.
- `sql`: `SqlSession`, DuckDB over the tables. `dialect` has its functions, its view and its restrictions.
- `retry`: retries an operation after an outage of the object store.
- `heartbeats`: the progress files of running steps.
- `samples`: model inputs as table rows.
- `shortlists`: a shortlist joined with its predictions and labels.
- `maintenance`: compaction and vacuuming.
- `statistics`: table sizes and column descriptions.
"""

__all__ = [
    "catalog",
    "commit",
    "dialect",
    "heartbeats",
    "maintenance",
    "retirement",
    "retry",
    "samples",
    "schema",
    "shortlists",
    "sql",
    "statistics",
    "store",
    "tables",
]
