"""Electronic couplings between the frontier orbitals of two molecules.

- `settings`: the levels of theory and their stored names.
- `projection`: frontier orbital sets, and their reduction to one coupling.
- `dimer`: separation of a dimer into its molecules.
- `fragments`: fragments selected by atom index, and the effective Hamiltonian of a covalent dimer.
- `orbital_pairs`: site energies and signed couplings of individual orbitals.
- `fast`, `diffuse_orbitals`: the calibrated GFN2 backend.
- `dft`, `frozen_monomer`, `gga_potential`, `hartree_potential`: the frozen-density DFT backend.
"""

__all__ = ["dft", "dimer", "fast", "fragments", "frozen_monomer", "orbital_pairs", "projection", "settings"]
