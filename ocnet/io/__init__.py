"""The reader of users' files and the writer of result tables.

- `table`: `read_table`, the entry point for any source of molecules.
- `entry`: one row's structure as the file gave it, and its conversion to a molecule.
- `declarations`: the charge, multiplicity, formula and polymer flag that a row declares.
- `periodic`: unwrapping of periodic frames.
- `columns`: header matching and header units.
- `numbers`: numbers and missing-value markers in cells.
- `formats`: one reader for each file format.
- `results`: the builder of result tables.
- `output`: output files, by suffix.
- `display`: terminal layouts, structure drawings, and the .xlsx, .sdf and .html writers.
- `atomic`: atomic file replacement.
"""

__all__ = ["atomic", "columns", "display", "entry", "numbers", "output", "results", "table"]
