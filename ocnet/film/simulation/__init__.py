"""Amorphous films by molecular dynamics. `amorphous.make_film` is the entry point.

- `amorphous`: molecules to a film.
- `anneal`: force fields to a validated film.
- `packing`: the number of molecules, the box size and the initial positions.
- `dynamics`: the melt-quench protocol. On a GPU it needs only NumPy and OpenMM.
- `cpu_nonbonded`, `pair_kernel`: the nonbonded forces on a CPU.
- `platforms`: the OpenMM platform of a device.
- `defects`: detection of threaded rings and voids.
"""

__all__ = ["amorphous", "platforms"]
