import numpy as np
import pytest
from rdkit import Chem

from ocnet.chem.conformer import embed
from ocnet.chem.graph import MolecularGraph
from ocnet.chem.mechanics.kernels import _compute_energy
from ocnet.chem.mechanics.pi_bond_orders import compute_pi_bond_orders
from ocnet.chem.mechanics.terms import build_terms
from ocnet.chem.molecule import parse_smiles


def get_pi_orders(smiles, smarts):
    molecule = parse_smiles(smiles)
    orders, _ = compute_pi_bond_orders(MolecularGraph.from_molecule(molecule))
    return [orders[pair] for pair in molecule.graph.GetSubstructMatches(Chem.MolFromSmarts(smarts))]


def test_pi_bond_orders_are_equal_in_ring_and_alternate_in_chain():
    assert get_pi_orders("c1ccccc1", "cc") == pytest.approx([2 / 3] * 6, abs=1e-3)
    assert np.ptp(get_pi_orders("Cn1cc[n+](C)c1", "n[cH;$(c(n)n)]")) < 0.03
    assert np.ptp(get_pi_orders("C=CC=CC=C", "C~C")) > 0.5


def test_energy_gradient_matches_finite_difference():
    molecule = parse_smiles("C[C@H](F)/C=C/c1ccsc1C#N")
    terms, rng = build_terms(MolecularGraph.from_molecule(molecule)), np.random.default_rng(0)
    mirrored = embed(molecule).positions_angstrom * [1, 1, -1]  # activates the chiral volume terms
    x = mirrored + rng.normal(0, 0.1, mirrored.shape)
    pairs = np.argwhere(np.triu(terms.repulsion_ranges)).copy()
    gradient, step = np.zeros_like(x), rng.normal(0, 1e-6, x.shape)
    above, below, _ = (_compute_energy(y, gradient, terms, pairs, len(pairs)) for y in (x + step, x - step, x))
    assert (above - below) / 2 == pytest.approx((gradient * step).sum(), rel=1e-5)
