"""Export the published GFN2-xTB and D4 parameters of the supported elements from the Grimme group's packages.

pip install dxtb==0.4.0 tad-dftd4==0.8.0 tad-mctc==0.7.0 tad-multicharge==0.5.0 tomli --no-deps --target PACKAGES
PYTHONPATH=PACKAGES python scripts/export_gfn2_parameters.py ocnet/quantum/engines/native_gfn2/parameters.json
"""

import json
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
from rdkit.Chem import GetPeriodicTable

from ocnet.quantum.engines.basis import SUPPORTED_SYMBOLS

GFN2_KEYS = {
    "levels_ev": "levels",
    "reference_occupations": "refocc",
    "distance_polynomials": "shpoly",
    "level_shifts_ev": "kcn",
    "hardness_scales": "lgam",
    "hardness": "gam",
    "hardness_derivative": "gam3",
    "repulsion_charge": "zeff",
    "repulsion_exponent": "arep",
    "electronegativity": "en",
    "dipole_kernel": "dkernel",
    "quadrupole_kernel": "qkernel",
    "multipole_radius": "mprad",
    "valence": "mpvcn",
}


def export_parameters() -> dict[str, dict]:
    """Return the parameters of each element, in atomic units unless the key names another unit."""
    torch.set_default_dtype(torch.float64)  # Before the imports, which build the tables.
    from tad_dftd4 import data
    from tad_dftd4.model import D4Model
    from tad_dftd4.reference import d4
    from tad_dftd4.reference.d4.charge_gfn2 import refq
    from tad_mctc.data.radii import ATOMIC_RADII, COV_D3

    gfn2 = tomllib.loads(distribution("dxtb").locate_file("dxtb/_src/param/gfn2/gfn2-xtb.toml").read_text())
    elements = {}
    for symbol in SUPPORTED_SYMBOLS:
        number = GetPeriodicTable().GetAtomicNumber(symbol)
        is_reference = d4.refc[number] > 0
        polarizabilities = D4Model(torch.tensor([number]), ref_charges="gfn2")._get_alpha()[0]
        values = {name: gfn2["element"][symbol][key] for name, key in GFN2_KEYS.items()} | {
            "atomic_radius": ATOMIC_RADII()[number],
            "covalent_radius": COV_D3()[number],
            "d4_hardness": data.GAM()[number],
            "d4_nuclear_charge": data.ZEFF()[number],
            "d4_radius": data.R4R2()[number],
            "d4_coordination_numbers": d4.refcovcn[number, is_reference],
            "d4_charges": refq[number, is_reference],
            "d4_gaussian_counts": d4.refc[number, is_reference],
            "d4_polarizabilities": polarizabilities[is_reference].round(decimals=5),
        }
        elements[str(number)] = {name: np.round(np.asarray(value), 9).tolist() for name, value in values.items()}
    return elements


if __name__ == "__main__":
    lines = [f'"{number}": {json.dumps(values)}' for number, values in export_parameters().items()]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
