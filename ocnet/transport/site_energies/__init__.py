"""The energy of a carrier on each molecule.

- `energies`: the site energies of a film, as the sum of the orbital, electrostatic and polarization terms.
- `electrostatics`: the potential of the permanent charges, by particle-mesh Ewald summation.
- `polarization`: dielectric screening, and the energy of the induced dipoles.
- `disorder`: the covariance model of the site energies, and sampling from it.
- `mesh`: periodic fields on an FFT mesh.
"""

__all__ = ["energies"]
