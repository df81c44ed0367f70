"""Vendors xtb-python into OCNet's wheel as `_ocnet_vendor.xtb`, because pip cannot install it on this Python.

Its wheels stop at Python 3.11, and pip fails to build its source. Its one extension uses only the stable ABI, so the
last official wheel works unchanged once the file name says so. The private name avoids a collision with an installed
`xtb`. The notices are in `ocnet/quantum/engines/licenses`.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

XTB_WHEEL = ("xtb==22.1", "--python-version=3.11", "--only-binary=:all:")


class IncludeXtb(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = TemporaryDirectory()
        directory = Path(self._scratch.name)
        install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", f"--target={directory}"]
        subprocess.run([*install, *XTB_WHEEL], check=True)
        (extension,) = directory.glob("xtb/_libxtb.*.so")
        extension.rename(extension.with_name("_libxtb.abi3.so"))
        # The extension finds its libraries at ../xtb.libs, so the two directories stay siblings.
        build_data["force_include"] |= {str(directory / name): f"_ocnet_vendor/{name}" for name in ("xtb", "xtb.libs")}
        build_data |= {"pure_python": False, "infer_tag": True}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
