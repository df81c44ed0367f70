"""PDB files, with one row for each model."""

from collections.abc import Iterator
from pathlib import Path

from ocnet.io.entry import Entry, Record
from ocnet.io.formats.atoms import build_atoms_entry
from ocnet.io.formats.text import read_line_groups

_ATOM_TAGS = ("ATOM  ", "HETATM")
_TITLE_TAGS = ("COMPND", "TITLE ")


def read_pdb_records(path: Path) -> Iterator[Record]:
    """Yield the column `name` for each model of `path`. A title or a cell also applies to the following models."""
    title = cell_line = ""
    for lines in read_line_groups(
        path, lambda line, lines: lines[-1].startswith("END") and not line.startswith("CONECT")
    ):
        title = next((line[10:].strip() for line in lines if line.startswith(_TITLE_TAGS)), title)
        cell_line = next((line for line in lines if line.startswith("CRYST1")), cell_line)
        if atom_lines := [line for line in lines if line.startswith(_ATOM_TAGS)]:
            bond_lines = [line for line in lines if line.startswith("CONECT")]
            yield {"name": title or None}, _build_entry(cell_line, atom_lines, bond_lines)


def _build_entry(cell_line: str, atom_lines: list[str], bond_lines: list[str]) -> Entry:
    import gemmi  # Imported lazily: no other format needs it.

    try:
        structure = gemmi.read_pdb_string("".join([cell_line, *atom_lines]).encode("ascii", "replace").decode())
    except (RuntimeError, ValueError) as error:
        return Entry(read_error=f"not a readable PDB record: {' '.join(str(error).split())[:100]}")
    atoms = [site.atom for model in structure for site in model.all()]
    # Only the first alternative location is kept. gemmi's own filter also drops atoms that merely share a name.
    first_location = next((atom.altloc for atom in atoms if atom.has_altloc()), None)
    atoms = [atom for atom in atoms if not atom.has_altloc() or atom.altloc == first_location]
    if not any(atom.is_hydrogen() for atom in atoms) and _has_bond_orders(bond_lines):
        return Entry(molblock="".join(atom_lines + bond_lines), block_format="pdb")
    lattice = structure.cell.orth.mat.transpose().tolist() if structure.cell.is_crystal() else ()
    symbols, positions = [atom.element.name for atom in atoms], [atom.pos.tolist() for atom in atoms]
    return build_atoms_entry(symbols, positions, sum(atom.charge for atom in atoms), lattice_angstrom=lattice)


def _has_bond_orders(bond_lines: list[str]) -> bool:
    """Return whether a `CONECT` line repeats a partner, which is the convention for a multiple bond."""
    return any(len(set(serials)) < len(serials) for serials in map(str.split, bond_lines))
