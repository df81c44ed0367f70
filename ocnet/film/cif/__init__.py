"""The steps from a CIF file to whole molecules. `ocnet.film.crystal` runs them in this order.

- `blocks`: the data blocks of a file, as text values by tag.
- `cell`: the lattice and the symmetry operations.
- `atoms`: the sites, expanded by symmetry over the unit cell.
- `disorder`: one consistent selection of the partially occupied atoms.
- `solvents`: recognition of the solvent of crystallization.
- `hydrogens`: placement of the hydrogens that the file omits from its carbons.
- `composition`: the check against the formula, Z and density that the file declares.
"""

__all__ = ["blocks"]
