import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "AWS_EC2_METADATA_DISABLED": "true"}
# Two test processes share the cores, and on tiny inputs native threads only spin.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENMM_CPU_THREADS"), "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parents[1]


def pytest_collection_modifyitems(items):
    """Start the longest file first, so that both test processes finish together."""
    items.sort(key=lambda item: item.path.name != "test_tutorials.py")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of public data sets, which are not part of the repository."""
    directory = Path(os.environ.get("OCNET_REFERENCE_DATA", REPOSITORY.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no reference data: set OCNET_REFERENCE_DATA")
    return directory


@pytest.fixture
def ocnet_command(capsys, monkeypatch, tmp_path):
    """Runs `ocnet ARGUMENTS` in this process and in `tmp_path`; returns the exit code, standard output and error."""
    from ocplatform.cli.main import main

    monkeypatch.chdir(tmp_path)
    sigterm_handler = signal.getsignal(signal.SIGTERM)

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["ocnet", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    yield run_command
    signal.signal(signal.SIGTERM, sigterm_handler)
