"""A molecule: one closed-shell species, identified by the canonical SMILES of its standard form."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors

from ocnet.chem.coordinate_checks import validate_coordinates
from ocnet.chem.geometry import Geometry
from ocnet.chem.materials import find_material
from ocnet.chem.names import is_acronym
from ocnet.chem.standardization.bond_perception import perceive_bonds
from ocnet.chem.standardization.standard_form import standardize_structure, validate_fully_specified
from ocnet.errors import ItemError

MAX_ATOM_COUNT = 1000  # hydrogens included
MAX_SMILES_LENGTH = 10_000

_UNSANITIZED = Chem.SmilesParserParams()
_UNSANITIZED.sanitize = _UNSANITIZED.removeHs = _UNSANITIZED.parseName = False


@dataclass(frozen=True)
class Molecule:
    """A standardized molecule. `Molecule(smiles)` requires a standard SMILES; use `parse_smiles` for any other.

    `note` describes how the input was changed, for example that a counter-ion was dropped.
    """

    smiles: str
    note: str = field(default="", compare=False)

    @property
    def id(self) -> str:
        """The `molecule_id` of the lake."""
        return hashlib.blake2b(self.smiles.encode(), digest_size=16).hexdigest()

    @cached_property
    def graph(self) -> Chem.Mol:
        """The RDKit molecule, with explicit hydrogens after the heavy atoms. It is cached: copy it before a change."""
        return _parse_with_hydrogens(self.smiles)[0]

    @property
    def charge(self) -> int:
        """The net formal charge."""
        return Chem.GetFormalCharge(self.graph)

    @property
    def heavy_atom_count(self) -> int:
        """The number of atoms other than hydrogen."""
        return self.graph.GetNumHeavyAtoms()

    @property
    def mol_weight(self) -> float:
        """The molar mass in g/mol."""
        return Descriptors.MolWt(self.graph)

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Molecule, (self.smiles, self.note)


def parse_smiles(text: str) -> Molecule:
    """Parse and standardize `text`, a SMILES or the name of a material. A name takes precedence over a SMILES.

    Raises:
        ItemError: If `text` is an unknown name, a polymer, or not one valid closed-shell molecule within the limits.
    """
    text = (text or "").strip()
    if material := find_material(text):
        try:
            molecule = _standardize_smiles(material.smiles)
        except ItemError as error:
            raise ItemError(error.failure.kind, f"{material.name}: {error}") from None
        return Molecule(molecule.smiles, f"read as the material {material.name}")
    if is_acronym(text):
        reason = f"{text[:60]!r} is not a known material: give its SMILES. If it is a SMILES, bracket its first atom"
        raise ItemError("input", reason)
    return _standardize_smiles(text)


def from_drawing(structure: Chem.Mol) -> Molecule:
    """Standardize `structure`, a 2D drawing, and ignore its coordinates.

    Raises:
        ItemError: As `parse_smiles`.
    """
    validate_fully_specified(structure)
    return _standardize_smiles(Chem.MolToSmiles(structure))


def from_ligands(texts: Sequence[str]) -> Molecule:
    """Build the iridium(III) complex of three bidentate ligands; `texts` are the SMILES of the free, charged ligands.

    Raises:
        ItemError: If a ligand is empty or invalid, or cannot chelate.
    """
    if not all(text and text.strip() for text in texts):
        raise ItemError("input", "a ligand is empty")
    molecule = _standardize_smiles(".".join(["[Ir+3]", *(text.strip() for text in texts)]))
    if molecule.note:
        raise ItemError("input", f"not every ligand can bind to Ir through two atoms ({molecule.note})")
    return molecule


def from_conformer(structure: Chem.Mol) -> tuple[Molecule, Geometry]:
    """Standardize `structure`, which has bonds and 3D coordinates as in an SD file, and add missing hydrogens.

    Returns:
        The molecule, with the stereochemistry of the coordinates, and its geometry in the order of `Molecule.graph`.

    Raises:
        ItemError: As `parse_smiles`, or if the coordinates are not a plausible geometry in Å.
    """
    _validate_atom_count(structure.GetNumAtoms())
    validate_fully_specified(structure)
    validate_coordinates(structure)
    structure = Chem.Mol(structure)
    for atom in structure.GetAtoms():
        atom.SetIntProp("source_index", atom.GetIdx())
    with rdBase.BlockLogs():
        standardized, note = standardize_structure(structure)
        Chem.AssignStereochemistryFrom3D(standardized)
        standardized, _ = standardize_structure(standardized)
        molecule = Molecule(Chem.MolToSmiles(standardized), note)
        return molecule, _extract_geometry(molecule, standardized, structure)


def from_geometry(geometry: Geometry) -> tuple[Molecule, Geometry]:
    """Perceive the bonds of `geometry`, which must include all hydrogens, and continue as `from_conformer`.

    Raises:
        ItemError: If no closed-shell structure with the charge of `geometry` matches the coordinates.
    """
    _validate_atom_count(len(geometry))
    with rdBase.BlockLogs():
        return from_conformer(perceive_bonds(geometry))


def _standardize_smiles(text: str) -> Molecule:
    with rdBase.BlockLogs():
        structure, note = standardize_structure(parse_unsanitized_smiles(text))
        return Molecule(Chem.MolToSmiles(structure), note)


def parse_unsanitized_smiles(text: str) -> Chem.Mol:
    """Parse the SMILES `text` as written. Raises ItemError for a syntax error or a size over the limits."""
    if not text:
        raise ItemError("input", "the structure is empty")
    if len(text) > MAX_SMILES_LENGTH:
        raise ItemError("unsupported", f"the SMILES has {len(text)} characters; the limit is {MAX_SMILES_LENGTH}")
    # RDKit stops at an unknown character and returns the part before it.
    structure = Chem.MolFromSmiles(text, _UNSANITIZED) if text.isascii() and text.isprintable() else None
    if structure is None:
        reason = "not a SMILES or a known material: check for unclosed rings or brackets, spaces and stray characters"
        raise ItemError("input", reason)
    _validate_atom_count(structure.GetNumAtoms())
    structure.UpdatePropertyCache(strict=False)
    _validate_atom_count(structure.GetNumAtoms(onlyExplicit=False))
    return structure


def _validate_atom_count(atom_count: int) -> None:
    if atom_count > MAX_ATOM_COUNT:
        raise ItemError("unsupported", f"the molecule has at least {atom_count} atoms; the limit is {MAX_ATOM_COUNT}")


def _parse_with_hydrogens(smiles: str) -> tuple[Chem.Mol, list[int]]:
    """Return the molecule with all hydrogens last, and the index that each of its atoms has in SMILES order."""
    parsed = Chem.MolFromSmiles(smiles)
    graph = Chem.AddHs(parsed)
    smiles_indices = list(range(graph.GetNumAtoms()))
    if parsed.GetNumAtoms() > parsed.GetNumHeavyAtoms():  # Deuterium is written among the heavy atoms.
        smiles_indices.sort(key=lambda index: graph.GetAtomWithIdx(index).GetAtomicNum() == 1)
        graph = Chem.RenumberAtoms(graph, smiles_indices)
    return graph, smiles_indices


def _extract_geometry(molecule: Molecule, standardized: Chem.Mol, source: Chem.Mol) -> Geometry:
    """Return the coordinates of `standardized` in graph order, with hydrogens from `source` where it has them."""
    graph, smiles_indices = _parse_with_hydrogens(molecule.smiles)
    output_order = list(standardized.GetPropsAsDict(True, True)["_smilesAtomOutputOrder"])
    completed = Chem.AddHs(Chem.RenumberAtoms(standardized, output_order), addCoords=True)
    positions = completed.GetConformer().GetPositions()
    source_positions = source.GetConformer().GetPositions()
    retained = {atom.GetIntProp("source_index") for atom in standardized.GetAtoms()}
    for atom in map(completed.GetAtomWithIdx, range(len(output_order))):
        source_neighbors = source.GetAtomWithIdx(atom.GetIntProp("source_index")).GetNeighbors()
        source_hydrogens = [
            a.GetIdx() for a in source_neighbors if a.GetAtomicNum() == 1 and a.GetIdx() not in retained
        ]
        added_hydrogens = [a.GetIdx() for a in atom.GetNeighbors() if a.GetIdx() >= len(output_order)]
        if len(source_hydrogens) == len(added_hydrogens):
            positions[added_hydrogens] = source_positions[source_hydrogens]
    atomic_numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
    return Geometry(atomic_numbers, positions[smiles_indices], molecule.charge)
