"""GFN2-xTB (Bannwarth, Ehlert and Grimme, doi:10.1021/acs.jctc.8b01176) in NumPy and Numba, for labels.

It solves the same Hamiltonian as xtb-python, which is its reference in the tests and its fallback. Everything below
`surface` is in atomic units.

- `surface`: single points and gradients.
- `parameters`: the element parameters, expanded to the atoms and shells of a molecule.
- `pairs`: pair distances, coordination numbers and the repulsion.
- `integrals`: overlap and multipole integrals, and their gradients.
- `core_hamiltonian`, `electrostatics`, `dispersion`: the terms of the energy.
- `scf`: the self-consistent field iteration.
"""

__all__ = ["surface"]
