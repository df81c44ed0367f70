"""One reader for each file format, private to `ocnet.io`.

- `registry`: the reader for each suffix.
- `limits`, `text`: size limits, and the lines and records of text files.
- `tabular`: delimited text, and header detection for any grid of cells.
- `workbook`, `sheets`: spreadsheets; `sheets` runs in a process with a memory limit.
- `parquet`, `unimol_lmdb`: binary tables.
- `smiles`, `sdf`, `xyz`, `gaussian`, `mol2`, `pdb`: structure files.
- `atoms`: element labels and coordinates, shared by the structure formats.
"""

__all__: list[str] = []
