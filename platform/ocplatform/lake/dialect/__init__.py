"""What `SqlSession` adds to DuckDB's SQL, and what it forbids.

- `syntax`: the names that a query uses, and the check that it only reads.
- `summary`: the view `molecule_summary`.
- `chemistry`: the functions `has_substructure`, `similarity` and `standard_smiles`.
- `patterns`: SMARTS patterns, with Kekulé rings made aromatic, as lookup tables.
- `matching`: compiled substructure matching on canonical SMILES.
"""

__all__ = ["summary"]
