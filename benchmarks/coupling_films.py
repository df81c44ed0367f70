"""On the films of a lake: `fast` couplings against `dft`, the mobilities from each, and the speed of both.

    python benchmarks/coupling_films.py LAKE --where "molecules < 64" --dft all --xtb XTB_PROGRAM --dimer-scf
    python benchmarks/coupling_films.py LAKE --dft 12

Times are CPU times on one thread, for each pair, with the solving of the molecules included.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from coupling_references import format_agreement
from xyz import format_xyz_frame

from ocnet.chem.geometry import Geometry
from ocnet.film.pairs import find_neighbor_pairs
from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.quantum.engines.dft import build_kohn_sham, converge_scf
from ocnet.transport.film_mobility import compute_mobility_rows
from ocnet.transport.reorganization import compute_inner_reorg_ev
from ocnet.transport.settings import TransportSettings
from ocnet.transport.site_energies.energies import solve_film_monomers
from ocnet.workflows.pair_couplings import compute_couplings
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.films import FILM_COLUMNS, film_from_row

FAST, DFT = CouplingSettings("fast"), CouplingSettings("dft")
BASELINE_PAIR_COUNT = 4


def load_films(lake, where):
    return map(film_from_row, Lake.open(lake).query(f"SELECT {FILM_COLUMNS} FROM films WHERE {where}").to_dicts())


def time_couplings(film, pairs, pair_indices, settings):
    """Return the (HOMO or LUMO, pairs) couplings in meV, and the CPU seconds for each pair."""
    molecules, start = [film.get_geometry(index) for index in range(len(film))], time.process_time()
    offsets = pairs.shift[pair_indices] @ film.cell_angstrom
    result = compute_couplings(molecules, pairs.first[pair_indices], pairs.second[pair_indices], offsets, settings)
    seconds = (time.process_time() - start) / len(result)
    return 1000 * np.array([[pair.homo.effective_ev, pair.lumo.effective_ev] for pair in result]).T, seconds


def select_cluster(pairs, count):
    """Return at least `count` pairs among few molecules, chosen by contacts alone: DFT's cost is per molecule."""
    members = [0]
    while (inside := np.isin(pairs.first, members) & np.isin(pairs.second, members)).sum() < count:
        edge = np.isin(pairs.first, members) ^ np.isin(pairs.second, members)
        candidates = np.setdiff1d(np.arange(pairs.second.max() + 1), members)
        contacts = np.bincount(np.r_[pairs.first[edge], pairs.second[edge]], minlength=candidates.max() + 1)
        members.append(candidates[contacts[candidates].argmax()])
    return np.flatnonzero(inside)


def build_dimer(film, pairs, index):
    monomers = film.dimer(pairs.first[index], pairs.second[index], pairs.shift[index])
    return Geometry(np.r_[*(h.atomic_numbers for h in monomers)], np.r_[*(h.positions_angstrom for h in monomers)])


def time_dipro(program, dimer):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "dimer.xyz").write_text(format_xyz_frame(dimer))
        # GFN1 is what the OCNet paper uses.
        command = [program, "dimer.xyz", "--dipro", "0.1", "--gfn", "1", "-P", "1"]
        subprocess.run(command, cwd=directory, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_dimer_scf(dimer):
    """Time the density-fitted SCF of `dimer` alone; the conventional projection also needs both monomers."""
    scf, start = build_kohn_sham(dimer, DFT.dft), time.process_time()
    scf.with_df.build()
    converge_scf(scf)
    return time.process_time() - start


def compare_mobilities(film, pairs, fast_mev, dft_mev):
    indices, monomers = (pairs.first, pairs.second, pairs.shift), solve_film_monomers(film)
    # The host's λ, computed once for all four runs.
    reorg_ev = {carrier: values[0] for carrier, values in compute_inner_reorg_ev(film, TransportSettings()).items()}
    for disorder in (True, False):
        settings = TransportSettings(disorder=disorder)
        fast, dft = (
            compute_mobility_rows(film, indices, mev / 1000, settings, monomers=monomers, known_reorg_ev=reorg_ev)
            for mev in (fast_mev, dft_mev)
        )
        for fast_row, dft_row in zip(fast, dft, strict=True):
            result, reference = fast_row["mobility_cm2_vs"], dft_row["mobility_cm2_vs"]
            gap = np.log10(result / reference)
            print(
                f"  {fast_row['carrier']}, {disorder=}: μ {result:.2e} for {reference:.2e}, Δlog10 {gap:+.3f}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake")
    parser.add_argument("--where", default="true", help="an SQL condition on the films table")
    parser.add_argument("--level", default="fast", choices=["fast", "model"], help="to set against dft")
    parser.add_argument("--dft", help="how many pairs get DFT; 'all' also compares mobilities")
    parser.add_argument("--xtb", help="the xtb program, to time its --dipro")
    parser.add_argument("--dimer-scf", action="store_true", help="time a converged SCF of one dimer")
    arguments = parser.parse_args()
    level = CouplingSettings(arguments.level)
    for film in load_films(arguments.lake, arguments.where):
        pairs = find_neighbor_pairs(film)
        time_couplings(film, pairs, [0], level)  # Warms up imports and tables.
        fast_mev, fast_s = time_couplings(film, pairs, slice(None), level)
        host = film.species[0]
        print(f"{host.smiles}: {len(pairs)} pairs of {2 * len(host)} atoms, {level.level} {1000 * fast_s:.2f} ms")
        samples = [
            build_dimer(film, pairs, index) for index in np.linspace(0, len(pairs) - 1, BASELINE_PAIR_COUNT).astype(int)
        ]
        if arguments.xtb:
            baseline_s = np.mean([time_dipro(arguments.xtb, dimer) for dimer in samples])
            print(f"  xtb --dipro {1000 * baseline_s:.0f} ms: {baseline_s / fast_s:.0f}×")
        if arguments.dft:
            pair_indices = slice(None) if arguments.dft == "all" else select_cluster(pairs, int(arguments.dft))
            dft_mev, dft_s = time_couplings(film, pairs, pair_indices, DFT)
            print(f"  dft {dft_s:.2f} s for each of {dft_mev.shape[1]} pairs")
            for name, result, reference in zip(("homo", "lumo"), fast_mev[:, pair_indices], dft_mev, strict=True):
                print(f"  {name}: {format_agreement(result, reference)}", flush=True)
            if arguments.dimer_scf:
                baseline_s = time_dimer_scf(samples[0])
                print(f"  converged dimer SCF {baseline_s:.1f} s: {baseline_s / dft_s:.0f}×")
            if arguments.dft == "all":
                compare_mobilities(film, pairs, fast_mev, dft_mev)


if __name__ == "__main__":
    main()
