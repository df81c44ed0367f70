"""The baseline: the gap and the four-point reorganization energies, computed with the `xtb` program."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from xyz import format_xyz_frame

from ocnet.chem.geometry import Geometry
from ocnet.units import EV_PER_HARTREE


def label_with_program(program: str, start: Geometry) -> dict[str, float]:
    """Run three `--opt` calculations and two single points, at the program's defaults on one thread.

    This is the cheapest way to the four points: an ion's vertical energy is read from the first step of its `--opt`,
    and the molecule's single points restart from its own wavefunction.
    """
    with tempfile.TemporaryDirectory() as scratch:
        scratch_directory = Path(scratch)
        (scratch_directory / "start.xyz").write_text(format_xyz_frame(start))
        relaxed_ev, gap_ev = _run_program(
            program, scratch_directory / "molecule", scratch_directory / "start.xyz", start.charge, "--opt"
        )
        labels = {"gap_ev": gap_ev, "total_energy_ev": relaxed_ev}
        for carrier, change in (("hole", 1), ("electron", -1)):
            ion = scratch_directory / carrier
            ion_ev, _ = _run_program(
                program, ion, scratch_directory / "molecule/xtbopt.xyz", start.charge + change, "--uhf", "1", "--opt"
            )
            vertical_ev = float((ion / "xtbopt.log").read_text().splitlines()[1].split()[1]) * EV_PER_HARTREE
            returned_ev, _ = _run_program(program, scratch_directory / "molecule", ion / "xtbopt.xyz", start.charge)
            labels[f"{carrier}_reorg_ev"] = vertical_ev - ion_ev + returned_ev - relaxed_ev
    return labels


def _run_program(program: str, directory: Path, xyz: Path, charge: int, *options: str) -> tuple[float, float]:
    directory.mkdir(exist_ok=True)
    subprocess.run(
        [program, xyz, "--chrg", str(charge), "--json", *options],
        cwd=directory,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    )
    results = json.loads((directory / "xtbout.json").read_text())
    return results["total energy"] * EV_PER_HARTREE, results["HOMO-LUMO gap / eV"]
