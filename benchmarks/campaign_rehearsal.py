"""Starts every step of jobs/paper.yaml, and the lake commands, on a synthetic lake of the campaign's size.

    python benchmarks/campaign_rehearsal.py DIRECTORY [--scale 1] [--wide] [--only NAME ...]

Each step runs through the `ocnet` command, with cheap units, until its first commit or its 20th training step. The
table gives the time until then, and the driver's CPU time and peak memory. The lake is filled on the first run and
kept. `--wide` gives labels, structures and features the campaign's 111 atoms in place of 16. Linux only.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from campaign_lake import FILM_COUNT, MOLECULE_COUNT, SMALL_SMILES, TYPICAL_SMILES, fill_lake

from ocnet.workers import count_local_cores
from ocplatform.jobs.job import load_job
from ocplatform.lake.heartbeats import list_running_steps
from ocplatform.lake.store import Lake
from ocplatform.stages.registry import STAGES

MAX_WALL_S, MAX_MEMORY_GB = 180, 3.0
TRAINING_STEP_COUNT = 20
_TIMEOUT_S = 1800
_QUERY = """
    SELECT smiles, s0s1_ev FROM labels JOIN molecules USING (molecule_id)
    WHERE s0s1_ev BETWEEN 2 AND 4 ORDER BY hole_reorg_ev LIMIT 100
"""
LAKE_COMMANDS = {
    "plan": ["run", "paper", "--plan"],
    "status": ["status"],
    "sql": ["sql", _QUERY],
    "report_command": ["report"],
    "maintain": ["maintain"],
}


@dataclass(frozen=True)
class Measurement:
    """One command. `outcome` is `ok`, or the reason for its failure."""

    wall_s: float
    cpu_s: float
    peak_memory_gb: float
    outcome: str


def build_overrides(molecule_count: int) -> list[str]:
    """Return the `--set` values that make the units cheap, for a lake of `molecule_count` molecules."""
    settings = {
        "generate.count": molecule_count + max(2, molecule_count // 100),
        "films.molecules": 32,
        "films.duration_ps": 10,
        "dimers.cutoff_angstrom": 5,
        # The lake already has every coupling at the level `fast`.
        "couple.level": "model",
        "couple_dft.level": "model",
        "mobility.carriers": "[hole]",
        "mobility.hole_reorg_ev": 0.2,
        "mobility.hops": 1_000_000,
    }
    # One worker for each step, since only the driver is measured.
    for step in (
        "generate",
        "label",
        "films",
        "dimers",
        "couple",
        "couple_dft",
        "mobility",
        "features",
        "dimer_features",
    ):
        settings[f"{step}.resources"] = f"{{cpus: {count_local_cores()}}}"
    for step in ("pretrain", "pretrain_dimers"):
        settings |= {f"{step}.preset": "tiny", f"{step}.workers": 1, f"{step}.resources": "{cpus: 1}"}
        settings[f"{step}.stage_1.report_every"] = TRAINING_STEP_COUNT
    return [f"{key}={value}" for key, value in settings.items()]


def measure_command(arguments: Sequence[str], log_path: Path, poll_outcome: Callable[[], str | None]) -> Measurement:
    """Run `ocnet` with `arguments` until it exits or `poll_outcome` returns an outcome. It logs to `log_path`."""
    command = [Path(sys.executable).with_name("ocnet"), *arguments]
    start_time, cpu_s, peak_kb, outcome = time.monotonic(), 0.0, 0, None
    with log_path.open("w") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, cwd=log_path.parent)
    try:
        while outcome is None:
            with suppress(psutil.Error, OSError, IndexError):  # The process has just exited.
                peak_kb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
                cpu_s = sum(process.cpu_times()[:2])
            time.sleep(0.25)
            exit_code = process.poll()
            outcome = poll_outcome()
            if outcome is None and exit_code is not None:
                outcome = f"exit code {exit_code}" if exit_code else "ok"
            elif outcome is None and time.monotonic() - start_time > _TIMEOUT_S:
                outcome = "timeout"
        return Measurement(time.monotonic() - start_time, cpu_s, peak_kb / 1e6, outcome)
    finally:
        _stop_process(process)


def _stop_process(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        processes = [process, *process.children(recursive=True)]
        process.terminate()
        for survivor in psutil.wait_procs(processes, timeout=60)[1]:
            survivor.kill()


def create_commit_poller(lake: Lake) -> Callable[[], str | None]:
    """Return a function that gives an outcome once the ledger of `lake` has gained a unit."""
    ledger = lake.load_table("ledger")
    assert ledger is not None
    known_paths, version = set(lake.list_data_files("ledger", ledger)), ledger.version()

    def poll_commit() -> str | None:
        nonlocal version
        if not Path(lake.get_table_uri("ledger"), "_delta_log", f"{version + 1:020}.json").exists():
            return None
        ledger.update_incremental()
        version = ledger.version()
        new_paths = set(lake.list_data_files("ledger", ledger)) - known_paths
        results = [ok for path in new_paths for ok in pq.read_table(path, columns=["ok"])["ok"].to_pylist()]
        return ("ok" if any(results) else "every unit failed") if results else None

    return poll_commit


def measure_step(lake: Lake, step: str, overrides: Sequence[str], log_path: Path) -> Measurement:
    """Run `step` of the paper's job on `lake` with `overrides`, until its first commit or its first training steps."""

    def poll_training() -> str | None:
        counts = [heartbeat.finished_count for heartbeat in list_running_steps(lake) if heartbeat.step == step]
        return "ok" if max(counts, default=0) >= TRAINING_STEP_COUNT else None

    poll_outcome = poll_training if step.startswith("pretrain") else create_commit_poller(lake)
    return measure_command(
        ["run", "paper", "--only", step, "--lake", lake.uri, *(f"--set={override}" for override in overrides)],
        log_path,
        poll_outcome,
    )


def main() -> None:
    job = load_job("paper", STAGES)
    names = [*job.steps, *LAKE_COMMANDS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="the fraction of the campaign's row counts")
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("--only", nargs="*", choices=names, default=names, help="with no name, only fills the lake")
    options = parser.parse_args()

    lake = Lake.create(options.directory / "lake")
    if not lake.get_versions("molecules"):
        counts = round(options.scale * MOLECULE_COUNT), max(1, round(options.scale * FILM_COUNT))
        fill_lake(lake, job, *counts, TYPICAL_SMILES if options.wide else SMALL_SMILES)
    overrides = build_overrides(lake.query("SELECT count(*) FROM molecules").item())
    print("| step or command | time (s) | driver CPU (s) | driver peak (GB) | outcome |\n|---|---|---|---|---|")
    has_failed = False
    for name in options.only:
        log_path = options.directory.resolve() / f"{name}.log"
        if name in LAKE_COMMANDS:
            result = measure_command([*LAKE_COMMANDS[name], "--lake", lake.uri], log_path, lambda: None)
        else:
            result = measure_step(lake, name, overrides, log_path)
        print(
            f"| {name} | {result.wall_s:.0f} | {result.cpu_s:.0f} | {result.peak_memory_gb:.2f} | {result.outcome} |",
            flush=True,
        )
        is_slow = name not in LAKE_COMMANDS and result.wall_s > MAX_WALL_S
        has_failed |= result.outcome != "ok" or result.peak_memory_gb > MAX_MEMORY_GB or is_slow
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
