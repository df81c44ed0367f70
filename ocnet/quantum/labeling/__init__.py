"""The calculations behind `ocnet.quantum.labels`.

- `properties`: the names of the properties, and their values from one single point.
- `populations`: Löwdin population analysis.
- `excitations`: a simplified Tamm–Dancoff model on GFN2 orbitals.
- `ionization`: vertical ionization and four-point reorganization energies.
- `triplet`: the adiabatic triplet energy.
- `xtb_level`, `dft_level`: the two levels that relax the molecule and its ions.
"""

__all__ = ["ionization", "properties"]
