"""The throughput of the `label` stage beside a bare process pool, on the same generated molecules.

    python benchmarks/lake_throughput.py [--molecules 400] [--max-heavy-atoms 50] [--level xtb]

The stage is timed from the start of `ocnet run` to its exit, including Ray's start. The script also prints the
estimate of `--plan`, and the one that a pilot run on a tenth of the molecules would have given.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil

from ocnet.chem.molecule import Molecule
from ocnet.errors import ItemError
from ocnet.quantum.labels import LabelSettings, label
from ocnet.workers import count_local_cores


def label_molecule(settings: LabelSettings, smiles: str) -> None:
    with suppress(ItemError):
        label(Molecule(smiles), settings)


def time_bare_pool(settings: LabelSettings, smiles: list[str]) -> tuple[float, float]:
    """Return the elapsed and CPU seconds of labeling `smiles` in a standard process pool."""
    start_time, start_cpu_times = time.monotonic(), os.times()
    with ProcessPoolExecutor(count_local_cores(), get_context("spawn")) as pool:
        list(pool.map(partial(label_molecule, settings), smiles))
    return time.monotonic() - start_time, sum(os.times()[2:4]) - sum(start_cpu_times[2:4])


def time_command(*arguments: str) -> tuple[float, float]:
    """Return the elapsed and CPU seconds of `ocnet ARGUMENTS`. Ray does not reap its processes, so they are polled."""
    start_time, cpu_seconds_by_pid = time.monotonic(), {}
    driver = psutil.Popen([Path(sys.executable).with_name("ocnet"), *arguments], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            assert driver.wait(2) == 0
            return time.monotonic() - start_time, sum(cpu_seconds_by_pid.values())
        with suppress(psutil.Error):
            for process in (driver, *driver.children(recursive=True)):
                cpu_seconds_by_pid[process.pid] = sum(process.cpu_times()[:2])


def main() -> None:
    # Imported here, because the bare pool's processes import this module and must not pay for the platform.
    from ocplatform.cluster.serial_pool import SerialPool
    from ocplatform.jobs.context import StepContext
    from ocplatform.jobs.cost_estimate import estimate_job_cost
    from ocplatform.jobs.job import load_job
    from ocplatform.lake.store import Lake
    from ocplatform.stages.registry import STAGES
    from ocplatform.stages.trial import try_step

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", type=int, default=400)
    parser.add_argument("--max-heavy-atoms", type=int, default=50)
    parser.add_argument("--level", default="xtb")
    parser.add_argument("--lake", type=Path, help="a new directory in which to keep the lake")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    settings = LabelSettings(arguments.level)
    label_molecule(settings, "C=C")  # Fills the cache of compiled kernels for both sides.

    with tempfile.TemporaryDirectory() as directory:
        path, lake = Path(directory, "job.yaml"), Lake.create(arguments.lake or Path(directory, "lake"))
        generate = f"{{count: {arguments.molecules}, seed: 7, max_heavy_atoms: {arguments.max_heavy_atoms}}}"
        path.write_text(f"steps: {{generate: {generate}, label: {{level: {arguments.level}}}}}")
        job = load_job(path, STAGES)
        estimate = estimate_job_cost([StepContext.from_job(job, step, lake, SerialPool()) for step in job.steps])
        try_step(job.steps["generate"], lake)
        stage_s, stage_cpu_s = time_command("run", str(path), "--only", "label", "--lake", lake.uri)
        bare_s, bare_cpu_s = time_bare_pool(settings, lake.query("FROM molecules")["smiles"].to_list())
        costs = lake.query("SELECT core_seconds FROM ledger WHERE stage = 'label' ORDER BY unit_id")["core_seconds"]

    print(f"bare pool: {bare_s:.0f} s elapsed, {bare_cpu_s:.0f} s of CPU")
    print(f"ocnet run: {stage_s:.0f} s elapsed, {stage_cpu_s:.0f} s of CPU")
    print(f"throughput: {bare_s / stage_s:.1%} by elapsed time, {bare_cpu_s / stage_cpu_s:.1%} by CPU time")
    print(f"workers busy: {costs.sum() / (count_local_cores() * stage_s):.1%} of the command's time")
    print(f"core-seconds recorded: {costs.sum():.0f}")
    print(f"core-seconds planned from default rates: {3600 * estimate['core_hours'][1]:.0f}")
    print(f"core-seconds planned from every tenth molecule: {10 * costs[::10].sum():.0f}")


if __name__ == "__main__":
    main()
