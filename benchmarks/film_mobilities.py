"""The hole mobility of a lake's films against field, beside a measured curve; and the speed of kinetic Monte Carlo.

    python benchmarks/film_mobilities.py LAKE --where "molecules >= 100" --measured DATA/npd_hole_mobility.dat

The curve has two columns: √F in (V/cm)^½, and μ in cm²/V·s.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from coupling_films import FAST, load_films, time_couplings

from ocnet.film.pairs import find_neighbor_pairs
from ocnet.transport.film_mobility import compute_mobility_rows
from ocnet.transport.hops import build_hop_table
from ocnet.transport.network import HoppingNetwork
from ocnet.transport.reorganization import compute_inner_reorg_ev
from ocnet.transport.settings import TransportSettings
from ocnet.transport.site_energies.disorder import fit_disorder_model
from ocnet.transport.site_energies.energies import compute_site_energies_ev, solve_film_monomers
from ocnet.transport.solvers.kinetic_monte_carlo import run_kinetic_monte_carlo


def measure_hops_per_second(film, indices, coupling_ev, reorg_ev, energies_ev):
    network = HoppingNetwork(
        film.cell_angstrom, film.centers_angstrom, *indices, coupling_ev, np.full_like(coupling_ev, reorg_ev)
    )
    supercell, rng = network.tile(6), np.random.default_rng(0)
    offsets_ev = fit_disorder_model(film, energies_ev, 3.0).sample_offsets_ev(
        supercell.centers_angstrom, supercell.cell_angstrom, rng
    )
    hops = build_hop_table(supercell, offsets_ev, 300, 3e5, 0)
    run_kinetic_monte_carlo(hops, 1, rng)
    start = time.process_time()
    run_kinetic_monte_carlo(hops, 20_000_000, rng)
    return 20_000_000 / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake")
    parser.add_argument("--where", default="true", help="an SQL condition on the films table")
    parser.add_argument("--measured")
    parser.add_argument("--hole-reorg-ev", type=float, help="λ from an earlier run, to skip the DFT")
    arguments = parser.parse_args()
    curve = np.loadtxt(arguments.measured) if arguments.measured else None
    sqrt_fields = np.linspace(curve[:, 0].min(), curve[:, 0].max(), 3) if arguments.measured else np.array([500.0])
    settings = TransportSettings(carriers=("hole",), hole_reorg_ev=arguments.hole_reorg_ev)
    for film in load_films(arguments.lake, arguments.where):
        pairs, monomers = find_neighbor_pairs(film), solve_film_monomers(film)
        indices = pairs.first, pairs.second, pairs.shift
        couplings_ev = time_couplings(film, pairs, slice(None), FAST)[0] / 1000
        reorg_ev = compute_inner_reorg_ev(film, settings)["hole"][0]
        master, kmc = (
            compute_mobility_rows(
                film, indices, couplings_ev, variant, monomers=monomers, known_reorg_ev={"hole": reorg_ev}
            )
            for variant in (
                replace(settings, fields_v_cm=(0, *sqrt_fields**2)),
                replace(settings, fields_v_cm=(sqrt_fields[0] ** 2,), solver="kmc"),
            )
        )
        first = master[0]
        print(f"{film.species[0].smiles}: {len(film)} molecules, {film.density_g_cm3:.3f} g/cm³; {first['note']}")
        print(f"  λ {first['reorg_ev']:.3f} eV, σ {first['sigma_ev']:.3f} ± {first['sigma_error_ev']:.3f} eV")
        for row in master + kmc:
            value = f"{row['mobility_cm2_vs']:.2e} ± {row['error_log10']:.2f} decades"
            print(f"  {row['method']} at {row['field_v_cm']:.2g} V/cm: {value}")
        if arguments.measured:
            computed = np.polyfit(sqrt_fields, np.log([row["mobility_cm2_vs"] for row in master[1:]]), 1)
            measured = np.polyfit(curve[:, 0], np.log(curve[:, 1]), 1)
            ratios = np.exp(np.polyval(computed - measured, sqrt_fields))
            print(f"  measured {np.exp(np.polyval(measured, sqrt_fields))}; ratio {ratios}")
            print(f"  d ln μ / d√F {computed[0]:.2e}, measured {measured[0]:.2e} (cm/V)^½")
        energies_ev = compute_site_energies_ev(film, monomers, 3.0)["hole"]
        rate = measure_hops_per_second(film, indices, couplings_ev[0], first["reorg_ev"], energies_ev)
        print(f"  kinetic Monte Carlo: {rate / 1e6:.0f} million hops a second", flush=True)


if __name__ == "__main__":
    main()
