"""The force field behind `ocnet.chem.conformer`. Energies are in kcal/mol and lengths in Å.

terms           `ForceFieldTerms`: torsions, chiral volumes and repulsion ranges
bonded_terms    equilibrium bond lengths and angles
pi_bond_orders  Hückel bond orders, which set the lengths and barriers of conjugated bonds
coordination    trans pairs at a metal
blocks          decomposition into rigid blocks, and the geometry of each
kernels         the compiled energy, minimizer and torsion scan
"""

__all__: list[str] = []
