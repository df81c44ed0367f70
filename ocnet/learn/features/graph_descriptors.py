"""Features that need only the bond graph: atom types, bond types and molecular descriptors."""

from dataclasses import dataclass

import numpy as np
from rdkit import Chem

from ocnet.arrays import IntArray
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.molecule import Molecule
from ocnet.learn.features.huckel_descriptors import compute_huckel_features

_VALENCE_ELECTRONS = np.array([0, *(Chem.GetPeriodicTable().GetNOuterElecs(number) for number in range(1, 119))])
_IS_NONMETAL = np.isin(np.arange(119), (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 32, 33, 34, 35, 52, 53))
_AROMATIC_ORDER = 1.5


@dataclass(frozen=True, eq=False)
class GraphFeatures:
    """The features of a molecule's heavy atoms and of the bonds between them.

    Bond types: 0 single, 1 conjugated single, 2 conjugated single in a ring, 3 double, 4 double in a ring, 5 triple,
    6 aromatic, 7 to a metal.
    """

    atomic_numbers: IntArray  # (atoms,)
    bonds: IntArray  # (bonds, 2)
    bond_types: IntArray  # (bonds,)
    atom_types: list[IntArray]  # one (atoms,) array per categorical feature, in the order of `ATOM_TYPES`
    descriptors: dict[str, float]  # without the Hückel descriptors if nothing is conjugated


def compute_graph_features(molecule: Molecule) -> GraphFeatures:
    """Compute the topological and Hückel features of `molecule`."""
    typed = _TypedGraph(MolecularGraph.from_molecule(molecule, include_hydrogens=False))
    huckel = compute_huckel_features(typed.graph, typed.is_conjugated, typed.sigma_counts, typed.pi_electron_counts)
    return GraphFeatures(
        typed.elements,
        typed.graph.bonds,
        typed.bond_types,
        typed.compute_atom_types() + huckel.atom_types,
        typed.compute_descriptors() | huckel.descriptors,
    )


class _TypedGraph:
    """The per-atom and per-bond classifications that several features share."""

    def __init__(self, graph: MolecularGraph) -> None:
        self.graph = graph
        self.elements, self.charges = np.array(graph.elements), np.array(graph.charges)
        orders = graph.valence_orders
        self.ring_membership = np.zeros((len(graph.covalent_rings), len(graph)), bool)
        for row, atoms in zip(self.ring_membership, graph.covalent_rings, strict=True):
            row[list(atoms)] = True
        self.degrees = graph.adjacency.sum(axis=1)
        self.sigma_counts = (orders > 0).sum(axis=1) + graph.hydrogen_counts
        self.is_aromatic = (orders == _AROMATIC_ORDER).any(axis=1)
        self.is_metal = ~_IS_NONMETAL[self.elements]
        # π electrons: 1 for an atom in a multiple bond, 2 for a lone pair, 0 for an empty orbital.
        non_sigma = _VALENCE_ELECTRONS[self.elements] - self.charges - self.sigma_counts
        is_unsaturated = (non_sigma % 2 == 1) | (orders >= 2).any(axis=1)
        self.pi_electron_counts = np.where(is_unsaturated, 1, np.where(non_sigma > 0, 2, 0))
        has_p_orbital = (self.sigma_counts < 4) & ~self.is_metal
        self.is_conjugated = has_p_orbital & (graph.adjacency @ (has_p_orbital & is_unsaturated))
        self.is_ring_bond = np.count_nonzero(self.ring_membership[:, graph.bonds].all(axis=2), axis=0) > 0
        self.bond_types = self._classify_bonds()

    def _classify_bonds(self) -> IntArray:
        first, second = self.graph.bonds.T
        orders = self.graph.valence_orders[first, second]
        types = np.where(orders == 2, 3, self.is_conjugated[first] & self.is_conjugated[second])
        types += (types > 0) & self.is_ring_bond
        types[orders == 3] = 5
        types[orders == _AROMATIC_ORDER] = 6
        types[self.is_metal[first] | self.is_metal[second]] = 7
        return types

    def compute_atom_types(self) -> list[IntArray]:
        ring_sizes = self.ring_membership.sum(axis=1, keepdims=True)
        min_ring_sizes = np.min(np.where(self.ring_membership, ring_sizes, 99), axis=0, initial=99)
        return [
            np.minimum(self.graph.hydrogen_counts, 3),
            np.minimum(self.degrees, 5),
            np.sign(self.charges) + 1,
            self.is_conjugated * (1 + self.pi_electron_counts),
            self.is_aromatic.astype(int),
            np.minimum(self.ring_membership.sum(axis=0), 3),
            np.where(min_ring_sizes == 99, 0, np.clip(min_ring_sizes, 4, 8) - 3),
        ]

    def compute_descriptors(self) -> dict[str, float]:
        atom_count, elements = len(self.graph), self.elements
        element_counts = np.bincount(elements, minlength=119)
        aromatic_ring_count = np.count_nonzero(~(self.ring_membership & ~self.is_aromatic).any(axis=1))
        is_nonterminal = (self.degrees[self.graph.bonds] > 1).all(axis=1)
        is_n_or_o = (elements == 7) | (elements == 8)
        counts = {
            "rotatable_bonds": np.count_nonzero(is_nonterminal & ~self.is_ring_bond & (self.bond_types < 2)),
            "aliphatic_rings": len(self.ring_membership) - aromatic_ring_count,
            "aromatic_rings": aromatic_ring_count,
            "heavy_atoms": atom_count,
            "conjugated_atoms": self.is_conjugated.sum(),
            "conjugated_links": np.count_nonzero(is_nonterminal & (self.bond_types == 1)),
            "open_double_bonds": np.count_nonzero(is_nonterminal & (self.bond_types == 3)),
            "triple_bonds": np.count_nonzero(self.bond_types == 5),
            "fused_atoms": np.count_nonzero(self.ring_membership.sum(axis=0) > 1),
            "donor_nitrogens": np.count_nonzero((elements == 7) & self.is_conjugated & (self.pi_electron_counts == 2)),
            "terminal_oxygens": np.count_nonzero((elements == 8) & (self.sigma_counts == 1)),
            "polar_hydrogens": self.graph.hydrogen_counts[is_n_or_o].sum(),
            "charged_atoms": np.count_nonzero(self.charges),
            "borons": element_counts[5],
            "fluorines": element_counts[9],
            "sulfurs": element_counts[16] + element_counts[34],
            "heavy_halogens": element_counts[35] + element_counts[53],
            "metals": self.is_metal.sum(),
        }
        return dict(zip(counts, np.log1p(list(counts.values())), strict=True)) | {
            "n_o_fraction": is_n_or_o.sum() / atom_count,
            "aromatic_fraction": self.is_aromatic.sum() / atom_count,
            "charge": float(self.charges.sum()),
        }
