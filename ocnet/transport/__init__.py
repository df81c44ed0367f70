"""Hopping charge transport in a film or crystal. `film_mobility.compute_mobility_rows` is the entry point.

- `settings`: the user's choices, and the method string that identifies them.
- `film_mobility`: a film and its couplings to one row for each carrier and condition.
- `reorganization`: the inner-sphere reorganization energy of each species.
- `site_energies`: the carrier's energy on each molecule, and the statistical model of those energies.
- `carrier`: one carrier's network and site energies to its mobilities and warnings.
- `mobility`: the mobility tensor and its error, for a periodic cell or a disordered bulk.
- `network`, `marcus`, `hops`: the graph of coupled sites, the rate of a hop, and the table of all hops.
- `solvers`: the master equation and kinetic Monte Carlo.
"""

__all__ = ["film_mobility", "reorganization", "settings", "site_energies"]
