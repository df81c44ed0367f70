"""Quantum chemistry: molecular labels, reorganization energies and electronic couplings.

- `labels`: the label of a molecule at a chosen level of theory.
- `reorganisation`: reorganization energies for mobility calculations.
- `engines`: GFN2-xTB and DFT single points.
- `optimization`: geometry optimization in internal coordinates.
- `labeling`: the properties of a label, and the `xtb` and `dft` levels.
- `couplings`: couplings between the frontier orbitals of two molecules.
"""

__all__ = ["couplings", "engines", "labeling", "labels", "optimization", "reorganisation"]
