"""Molecules: identity, connectivity, conformers and generation.

molecule           `Molecule`, and its constructors from SMILES, ligands and coordinates
geometry           `Geometry`: atomic numbers, positions and charge
materials          common materials by name
polymers           repeat units, oligomers and extrapolation to the infinite chain
solvents           solvent names, measured properties and the neat-film rule
mixtures           the notations of solvent mixtures
names              name matching for materials and solvents
coordinate_checks  plausibility of coordinates; detection of flat drawings
connectivity       bonds from distances; enumeration of angles and dihedrals
metals             which atoms are coordination centers
graph              `MolecularGraph`: a molecule as arrays
huckel             the Hückel solver and its two parameter sets
conformer          conformer generation
mechanics          the force field behind conformers
standardization    the standard form of a structure; bond perception
generation         the generator of conjugated molecules
"""

__all__ = [
    "conformer",
    "connectivity",
    "coordinate_checks",
    "generation",
    "geometry",
    "graph",
    "huckel",
    "materials",
    "metals",
    "molecule",
    "polymers",
    "solvents",
    "standardization",
]
