"""The periodic graph of hopping sites and coupled pairs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ocnet.arrays import Array, BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class HoppingNetwork:
    """One carrier's sites and pairs. Each pair is listed once; a site may pair with its own periodic image."""

    cell_angstrom: Array  # (3, 3) rows are lattice vectors
    centers_angstrom: Array  # (sites, 3)
    first: IntArray  # (pairs,)
    second: IntArray  # (pairs,)
    shift: IntArray  # (pairs, 3) lattice vectors added to the second site
    coupling_ev: Array  # (pairs,)
    reorg_ev: Array  # (pairs,)

    def __len__(self) -> int:
        return len(self.centers_angstrom)

    @property
    def displacements_angstrom(self) -> Array:
        """(pairs, 3) vectors from the first site to the second."""
        return self.centers_angstrom[self.second] + self.shift @ self.cell_angstrom - self.centers_angstrom[self.first]

    def filter_pairs(self, mask: BoolArray) -> Self:
        """Return the same sites with only the pairs that `mask` selects."""
        pair_fields = ("first", "second", "shift", "coupling_ev", "reorg_ev")
        return replace(self, **{name: getattr(self, name)[mask] for name in pair_fields})

    def tile(self, repeat_count: int) -> HoppingNetwork:
        """Return a supercell of `repeat_count` copies along each axis. Site i of copy c has index c · sites + i."""
        copies = np.indices((repeat_count,) * 3).reshape(3, -1).T
        shift, target_copies = np.divmod(copies[:, None] + self.shift, repeat_count)
        return HoppingNetwork(
            self.cell_angstrom * repeat_count,
            ((copies @ self.cell_angstrom)[:, None] + self.centers_angstrom).reshape(-1, 3),
            (np.arange(len(copies))[:, None] * len(self) + self.first).ravel(),
            (target_copies @ [repeat_count**2, repeat_count, 1] * len(self) + self.second).ravel(),
            shift.reshape(-1, 3),
            np.tile(self.coupling_ev, len(copies)),
            np.tile(self.reorg_ev, len(copies)),
        )

    def label_clusters(self) -> IntArray:
        """Return the index of each site's connected component."""
        adjacency = coo_array((np.ones(len(self.first)), (self.first, self.second)), shape=(len(self),) * 2)
        return connected_components(adjacency, directed=False)[1]

    def count_percolating_dimensions(self) -> int:
        """Return the number of independent directions, 0 to 3, in which the network is unbounded."""
        # Unwrap each cluster from its first site. A pair that then reaches another image winds around the cell.
        is_visited = np.zeros(len(self), dtype=bool)
        is_visited[np.unique(self.label_clusters(), return_index=True)[1]] = True
        images = np.zeros((len(self), 3), dtype=int)
        source, target = np.r_[self.first, self.second], np.r_[self.second, self.first]
        shift = np.r_[self.shift, -self.shift]
        while (frontier := is_visited[source] & ~is_visited[target]).any():
            images[target[frontier]] = images[source[frontier]] + shift[frontier]
            is_visited[target[frontier]] = True
        windings = images[self.first] + self.shift - images[self.second]
        return int(np.linalg.matrix_rank(windings.T @ windings))
