"""A stage that injects the fault named by each molecule's `smiles`, to test the runner without an engine."""

import errno
import os
import time
from pathlib import Path

from ocnet.errors import ItemError
from ocplatform.jobs.stage import MapStage
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import compute_stable_id
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES


class ToyStage(MapStage):
    stage_name = "toy"
    output_tables = (STRUCTURES, LABELS)
    input_table = MOLECULES
    identity_columns = ("molecule_id",)

    method_name: str = "toy"
    version: int = 1
    inject_faults: bool = True
    sleep_s: float = 0  # Ignored once a file with the suffix .no_sleep exists beside log_path.
    log_path: Path | None = None

    @property
    def method(self):
        return self.method_name

    @property
    def algorithm_version(self):
        return self.version

    def build_units_sql(self):
        return "SELECT molecule_id, smiles FROM selected"

    def compute(self, unit):
        if self.log_path:
            with self.log_path.open("a") as log:
                print(unit["molecule_id"], os.getpid(), os.environ["OMP_NUM_THREADS"], Path.home(), file=log)
        if not (self.log_path and self.log_path.with_suffix(".no_sleep").exists()):
            time.sleep(self.sleep_s)
        match unit["smiles"] if self.inject_faults else "ok":
            case "crash":
                print("output before the crash")
                os.abort()
            case "hang":
                time.sleep(1000)
            case "item_error":
                raise ItemError("convergence", "no convergence")
            case "disk_full":
                raise OSError(errno.ENOSPC, "No space left on device")
            case "no_rows":
                return {}
        structure_id = compute_stable_id(self.versioned_method, unit["molecule_id"])
        row = {"structure_id": structure_id, "molecule_id": unit["molecule_id"]}
        return {STRUCTURES: [row], LABELS: [row | {"gap_ev": self.version}]}


class BatchedToyStage(ToyStage):
    batch_size = 8

    @property
    def default_core_seconds(self):
        return 0.01


def add_molecules(lake, *faults, ok_count=0):
    rows = [{"molecule_id": fault, "smiles": fault} for fault in faults]
    rows += [{"molecule_id": f"m{index:03}", "smiles": "ok"} for index in range(ok_count)]
    LakeWriter(lake).add({MOLECULES: rows})


def get_labeled_ids(lake, method="toy"):
    return sorted(lake.query(f"SELECT molecule_id FROM labels WHERE method = '{method}'")["molecule_id"])


if __name__ == "__main__":
    # The `ocnet` command, with this stage registered and a short commit interval.
    from ocplatform.cli.main import main
    from ocplatform.jobs import runner
    from ocplatform.stages.registry import STAGES

    STAGES["toy"] = "tests.platform.toy_stage:ToyStage"
    runner.COMMIT_INTERVAL_S = 1
    main()
