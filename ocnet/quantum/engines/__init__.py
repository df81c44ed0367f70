"""Electronic-structure engines. Units are converted to Å and eV at this boundary.

- `gfn2`: GFN2-xTB through xtb-python.
- `native_gfn2`: the same Hamiltonian in NumPy and Numba, for labels.
- `basis`: the GFN2 basis and its overlap integrals.
- `multipoles`: atomic dipoles of a GFN2 solution.
- `dft`: Kohn–Sham DFT through PySCF.
"""

__all__ = ["basis", "dft", "gfn2", "multipoles"]
