"""Geometries as the text of an .xyz file."""

from rdkit.Chem import GetPeriodicTable

from ocnet.chem.geometry import Geometry


def format_xyz_frame(*molecules: Geometry, comment: str = "", number_format: str = "") -> str:
    atoms = [
        " ".join([GetPeriodicTable().GetElementSymbol(number), *(format(value, number_format) for value in position)])
        for molecule in molecules
        for number, position in zip(molecule.atomic_numbers.tolist(), molecule.positions_angstrom, strict=True)
    ]
    return "\n".join([str(len(atoms)), comment, *atoms, ""])
