"""Solvers that turn a `HopTable` into a `DriftResponse`.

- `master_equation`: the steady state of the Pauli master equation.
- `kinetic_monte_carlo`: random walks of one carrier.
"""

__all__ = ["kinetic_monte_carlo", "master_equation"]
