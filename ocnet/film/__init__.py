"""Periodic molecular solids: amorphous films from molecular dynamics, and structures from files.

- `state`: `Film` and `Species`, which represent both.
- `settings`, `blend`: the user's choices, and the method strings that identify them.
- `forcefield`: automatic parameterization, and its conversion to an OpenMM system.
- `simulation`: packing, melt-quench dynamics and validation; `simulation.amorphous.make_film` is the entry point.
- `crystal`: a unit cell from a CIF file, through the steps in `cif`.
- `morphology`: a user's own film from a `.gro` or `.pdb` file.
- `fragments`, `elements`, `assembly`: shared by both readers, from atoms in a cell to a `Film`.
- `cache`: stored films and other intermediate results.
- `pairs`: neighbor pairs under periodic boundary conditions.
- `pdb`: PDB output.
"""

__all__ = ["blend", "cache", "cif", "crystal", "morphology", "pairs", "pdb", "settings", "simulation", "state"]
