"""A force field for any neutral molecule. `parameterize.build_force_field` is the entry point.

- `force_field`: the parameters of one molecule, as arrays.
- `parameterize`: assembles them from the four modules below.
- `topology`: bonds, angles, dihedrals, rotors and exclusions.
- `charges`: partial charges from GFN2-xTB.
- `lennard_jones`: tabulated Lennard-Jones parameters.
- `torsions`: torsion potentials fitted to GFN2-xTB scans.
- `openmm_system`: conversion to an OpenMM system.
"""

__all__ = ["charges", "force_field", "openmm_system", "parameterize"]
