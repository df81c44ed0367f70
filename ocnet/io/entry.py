"""A row's structure as the file gave it. Interpreting it can fail or hang, so that is deferred to a worker."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdMolHash

from ocnet.arrays import Array
from ocnet.chem.coordinate_checks import is_flat_drawing, validate_coordinates
from ocnet.chem.geometry import Geometry
from ocnet.chem.materials import find_material
from ocnet.chem.molecule import (
    MAX_ATOM_COUNT,
    Molecule,
    from_conformer,
    from_drawing,
    from_geometry,
    from_ligands,
    parse_smiles,
)
from ocnet.chem.polymers import RepeatUnit, parse_repeat_unit
from ocnet.errors import ItemError
from ocnet.io.declarations import NO_DECLARATIONS, Composition, Declarations, count_elements, format_formula

_MAX_FRAME_ATOM_COUNT = 2 * MAX_ATOM_COUNT
_BLOCK_PARSERS = {"sdf": Chem.MolFromMolBlock, "mol2": Chem.MolFromMol2Block, "pdb": Chem.MolFromPDBBlock}
_OVERSIZED_COUNT = re.compile(r"(?:V30\s+COUNTS|@<TRIPOS>MOLECULE[^\n]*\n[^\n]*\n)\s*(?:\d+\s+)?(?:-\d|\d{5})", re.I)


@dataclass(frozen=True, slots=True)
class Entry:
    """One structure, in exactly one representation, except that `smiles` can accompany `atoms`.

    Attributes:
        smiles: A SMILES or a material's name.
        ligands: The three ligands of an iridium complex.
        molblock: A record with bonds, in the format `block_format`.
        atoms: Elements and coordinates without bonds.
        read_error: Why the row could not be read.
        block_format: The format of `molblock`.
        lattice_angstrom: The lattice vectors of `atoms`, or none. The vector of a nonperiodic direction is zero.
        declarations: What the file declares about the structure, which `load` and `load_geometry` verify.
    """

    smiles: str = ""
    ligands: tuple[str, ...] = ()
    molblock: str = ""
    atoms: Geometry | None = None
    read_error: str = ""
    block_format: Literal["sdf", "mol2", "pdb"] = "sdf"
    lattice_angstrom: tuple[tuple[float, ...], ...] = ()
    declarations: Declarations = NO_DECLARATIONS

    def with_declarations(self, fields: Mapping[str, object]) -> Self:
        """Return this entry with the declarations in `fields`, or with the error that reading them gives."""
        try:
            declarations = Declarations.from_fields(fields)
        except ItemError as error:
            return replace(self, read_error=self.read_error or str(error))
        return self if declarations == self.declarations else replace(self, declarations=declarations)

    def load(self) -> tuple[Molecule, Geometry | None]:
        """Return the standardized molecule, and its geometry if the file has one in 3D.

        Raises:
            ItemError: The structure is unreadable or unsupported, or contradicts its declarations.
        """
        self._validate_readable()
        if self.atoms is not None:
            return self._load_atoms(self._unwrap_atoms(self.atoms))
        geometry = None
        if self.ligands:
            molecule, original = from_ligands(self.ligands), None
        elif self.molblock:
            original = self._parse_molblock()
            molecule, geometry = from_conformer(original) if _is_3d(original) else (from_drawing(original), None)
        else:
            molecule = parse_smiles(self.smiles)
            original = None if self.declarations == NO_DECLARATIONS else _parse_original_smiles(self.smiles)
        if self.declarations != NO_DECLARATIONS:
            # A declaration can describe a salt with or without its counter-ions.
            readings = [structure for structure in (original, Chem.Mol(molecule.graph)) if structure is not None]
            self.declarations.validate_charge(map(Chem.GetFormalCharge, readings))
            self.declarations.validate_formula(map(count_elements, readings))
        return molecule, geometry

    def load_repeat_unit(self) -> RepeatUnit | None:
        """Return the repeat unit if the entry is a polymer given by name or SMILES, and otherwise None.

        Call this before `load`, which rejects polymers.

        Raises:
            ItemError: The row is unreadable or the repeat unit is invalid.
        """
        if not self.smiles or self.atoms is not None:
            return None
        replace(self, declarations=replace(self.declarations, is_polymer=False))._validate_readable()
        return parse_repeat_unit(self.smiles, self.declarations.is_polymer)

    def load_geometry(self) -> Geometry:
        """Return all atoms in the file's order, without standardization, as for a dimer.

        Raises:
            ItemError: The entry is unreadable or unsupported, has no 3D coordinates, or contradicts its declarations.
        """
        self._validate_readable()
        if self.atoms is not None:
            geometry = self._unwrap_atoms(self.atoms)
        elif self.molblock and _is_3d(structure := self._parse_molblock()):
            validate_coordinates(structure)
            structure = Chem.AddHs(structure, addCoords=True)
            atomic_numbers = np.array([atom.GetAtomicNum() for atom in structure.GetAtoms()])
            geometry = Geometry(
                atomic_numbers, structure.GetConformer().GetPositions(), Chem.GetFormalCharge(structure)
            )
            self.declarations.validate_charge([geometry.charge])
        else:
            raise ItemError("input", "no 3D coordinates: give an .xyz or a 3D .sdf file")
        composition = Counter(geometry.atomic_numbers.tolist())
        monomer = Counter({number: count // 2 for number, count in composition.items()})
        self.declarations.validate_formula([composition, *([monomer] if monomer + monomer == composition else [])])
        return geometry

    def _validate_readable(self) -> None:
        if self.read_error:
            raise ItemError("input", self.read_error)
        self.declarations.validate_supported()

    def _unwrap_atoms(self, atoms: Geometry) -> Geometry:
        _validate_frame_size(len(atoms))
        if self.declarations.charge is not None:
            atoms = replace(atoms, charge=self.declarations.charge)
        lattice: Array = np.array(self.lattice_angstrom)
        if not lattice.any():
            return atoms
        from ocnet.io.periodic import unwrap_molecules  # Imported lazily: ASE and SciPy load slowly.

        return unwrap_molecules(atoms, lattice)

    def _load_atoms(self, atoms: Geometry) -> tuple[Molecule, Geometry | None]:
        composition: Composition = Counter(atoms.atomic_numbers.tolist())
        if not self.smiles:
            self.declarations.validate_formula([composition])
            return from_geometry(atoms)
        molecule, _ = replace(self, atoms=None).load()
        readings = [Chem.Mol(molecule.graph), _parse_original_smiles(self.smiles)]
        for structure in filter(None, readings):
            if count_elements(structure) == composition:
                perceived, geometry = from_geometry(replace(atoms, charge=Chem.GetFormalCharge(structure)))
                if _hash_connectivity(perceived) != _hash_connectivity(molecule):
                    raise ItemError("input", f"the atoms are {perceived.smiles}, an isomer of the SMILES")
                return perceived, geometry
        for structure in filter(None, readings):
            if not composition - count_elements(structure) and set(count_elements(structure) - composition) == {1}:
                return molecule, None  # The atoms are stored without their hydrogens.
        expected = format_formula(count_elements(readings[0]))
        raise ItemError("input", f"the SMILES is {expected}, but the atoms are {format_formula(composition)}")

    def _parse_molblock(self) -> Chem.Mol:
        # RDKit allocates memory for the declared counts before it reads the atoms.
        if _OVERSIZED_COUNT.search(self.molblock):
            raise ItemError("unsupported", f"the record declares over {_MAX_FRAME_ATOM_COUNT} atoms or bonds")
        parse = _BLOCK_PARSERS[self.block_format]
        with rdBase.BlockLogs():
            if (unsanitized := parse(self.molblock, sanitize=False, removeHs=False)) is not None:
                _validate_frame_size(unsanitized.GetNumAtoms())
                if (structure := parse(self.molblock, removeHs=False)) is not None:
                    return structure
                for problem in Chem.DetectChemistryProblems(unsanitized):
                    raise ItemError("input", problem.Message())
        raise ItemError("input", f"not a readable {self.block_format.upper()} record")


Record = tuple[dict[str, str | None], Entry]
"""One row of a file: its cells by column name, and its structure. An empty cell may be omitted."""


def _hash_connectivity(molecule: Molecule) -> str:
    """Hash the heavy atoms and their bonds, without the orders, charges and stereochemistry that perception infers."""
    structure = Chem.RemoveAllHs(Chem.Mol(molecule.graph), sanitize=False)
    Chem.RemoveStereochemistry(structure)
    return rdMolHash.MolHash(structure, rdMolHash.HashFunction.ElementGraph)


def _is_3d(structure: Chem.Mol) -> bool:
    return structure.GetNumAtoms() > 0 and structure.GetConformer().Is3D() and not is_flat_drawing(structure)


def _parse_original_smiles(text: str) -> Chem.Mol | None:
    material = find_material(text.strip())
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(material.smiles if material else text.strip(), sanitize=False)


def _validate_frame_size(atom_count: int) -> None:
    if atom_count > _MAX_FRAME_ATOM_COUNT:
        raise ItemError("unsupported", f"the record has {atom_count} atoms; the limit is {_MAX_FRAME_ATOM_COUNT}")
