"""A film as PDB text, which VMD and OVITO open with its cell."""

import gemmi
import numpy as np

from ocnet.film.state import Film


def format_pdb(film: Film) -> str:
    """Return `film` as PDB text, with one residue for each molecule, named M1, M2, … after its species."""
    chain = gemmi.Chain("A")
    for index, species in enumerate(film.species_index):
        residue = gemmi.Residue()
        residue.name, residue.seqid, residue.het_flag = f"M{species + 1}", gemmi.SeqId(index + 1, " "), "H"
        geometry = film.get_geometry(index)
        for atom_index, (number, position) in enumerate(
            zip(geometry.atomic_numbers.tolist(), geometry.positions_angstrom.tolist(), strict=True)
        ):
            atom = gemmi.Atom()
            atom.element, atom.pos, atom.b_iso = gemmi.Element(number), gemmi.Position(*position), 0.0
            atom.name = f"{atom.element.name.upper()}{atom_index + 1}"[:4]
            residue.add_atom(atom)
        chain.add_residue(residue)
    model = gemmi.Model(1)
    model.add_chain(chain)
    structure = gemmi.Structure()
    structure.add_model(model)
    lengths = np.linalg.norm(film.cell_angstrom, axis=1)
    a, b, c = film.cell_angstrom / lengths[:, None]
    structure.cell = gemmi.UnitCell(*lengths, *np.degrees(np.arccos([b @ c, a @ c, a @ b])))
    structure.spacegroup_hm = "P 1"
    return structure.make_pdb_string()
