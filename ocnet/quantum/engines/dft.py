"""Density-fitted Kohn–Sham DFT through PySCF, which is imported lazily because it loads slowly."""

import re
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ocnet.errors import InputError, ItemError

if TYPE_CHECKING:  # The command line imports `DftSettings`, and must not load NumPy.
    from ocnet.arrays import Array
    from ocnet.chem.geometry import Geometry

# PySCF has no type annotations.
Mole = Any
KohnSham = Any

_FALLBACK_BASIS = "def2-svp"
_KRYPTON = 36  # Heavier elements need an effective core potential.
_GRID_BLOCK_SIZE = 24 * 56  # Grid points per block: fits the CPU cache. PySCF requires a multiple of 56.
_PYSCF_MEMORY_FRACTION = 0.75  # PySCF's limit is an estimate, and the parent process needs memory too.
_FUNCTIONAL_NAMES = {"pw91": "pw91,pw91"}


@dataclass(frozen=True)
class DftSettings:
    """A functional and a basis, by their PySCF names.

    Elements that the basis lacks use def2-SVP, with its effective core potential beyond krypton.
    """

    functional: str = "b3lyp"
    basis: str = "6-31g*"

    @property
    def method(self) -> str:
        return f"{self.functional}/{self.basis}".lower()

    @property
    def xc(self) -> str:
        return _FUNCTIONAL_NAMES.get(self.functional.lower(), self.functional)

    def validate(self) -> None:
        """Raise `InputError` if PySCF does not support `functional` or `basis`."""
        if not _is_functional(self.xc):
            raise InputError(
                f"`functional` must be a PySCF functional without a dispersion correction, such as b3lyp, pbe0 or "
                f"cam-b3lyp; got {self.functional!r}."
            )
        # PySCF interprets anything but a name as a path or as basis text, and evaluates parts of that text.
        if (
            not re.fullmatch(r"[\w+*(),-]+", self.basis)
            or Path(self.basis).exists()
            or not _is_element_covered(self.basis, 6)
        ):
            raise InputError(
                f"`basis` must be an all-electron PySCF basis, such as 6-31g* or def2-svp; got {self.basis!r}."
            )


def build_memory_environment(memory_gb: float) -> dict[str, str]:
    """Return the environment variables that size PySCF's buffers for a process that is granted `memory_gb`.

    PySCF reads them on import. It keeps integrals in memory up to the limit, and writes the rest to `TMPDIR`. Zero
    `memory_gb` keeps its default of 4 GB.
    """
    return {"PYSCF_MAX_MEMORY": str(round(1000 * _PYSCF_MEMORY_FRACTION * memory_gb))} if memory_gb else {}


def build_mole(geometry: Geometry, settings: DftSettings) -> Mole:
    """Return the PySCF molecule for `geometry`, with the basis and core potentials of `settings`.

    Raises:
        ItemError: An element is not supported.
    """
    from pyscf import gto

    from ocnet.quantum.engines.basis import validate_elements
    from ocnet.quantum.engines.gfn2 import count_unpaired_electrons

    validate_elements(geometry.atomic_numbers)
    basis, core_potentials = {}, {}
    for number in set(geometry.atomic_numbers.tolist()):
        symbol = gto.elements.ELEMENTS[number]
        basis[symbol] = settings.basis if _is_element_covered(settings.basis, number) else _FALLBACK_BASIS
        if number > _KRYPTON:
            core_potentials[symbol] = _FALLBACK_BASIS
    return gto.M(
        atom=list(zip(geometry.atomic_numbers.tolist(), geometry.positions_angstrom.tolist(), strict=True)),
        basis=basis,
        ecp=core_potentials,
        charge=geometry.charge,
        spin=count_unpaired_electrons(geometry),
        verbose=0,
    )


def build_kohn_sham(geometry: Geometry, settings: DftSettings) -> KohnSham:
    """Return an unconverged SCF object for `geometry` and `settings`: restricted for a singlet, else unrestricted."""
    from pyscf import dft

    exact_exchange = dft.libxc.is_hybrid_xc(settings.xc)
    scf = dft.KS(build_mole(geometry, settings), xc=settings.xc)
    scf = scf.density_fit(auxbasis="def2-universal-jkfit" if exact_exchange else "def2-universal-jfit")
    # For a GGA, finer grids change an excitation energy by under 1 meV and double the time.
    scf.grids.level = 3 if dft.libxc.is_meta_gga(settings.xc) else 1
    # PySCF has no public setting for the block size. A PW91 Fock build of naphthalene takes 16% less time with this.
    scf._numint.block_loop = partial(scf._numint.block_loop, blksize=_GRID_BLOCK_SIZE)
    scf.conv_tol = 1e-6
    scf.conv_check = False
    scf.chkfile = None
    return scf


def converge_scf(scf: KohnSham, density: Array | None = None) -> KohnSham:
    """Run `scf` from the optional initial `density` and return it. A second-order solver continues if DIIS fails.

    Raises:
        ItemError: Neither solver converges.
    """
    scf.kernel(dm0=density)
    if not scf.converged:
        scf = scf.newton().run(scf.mo_coeff, scf.mo_occ).undo_soscf()
    if not scf.converged:
        raise ItemError("convergence", "the DFT SCF did not converge", f"last energy {scf.e_tot} Hartree")
    return scf


def _is_functional(xc: str) -> bool:
    from pyscf.dft import libxc
    from pyscf.scf.dispersion import parse_dft

    try:
        name, _, dispersion = parse_dft(xc)
        exact_exchange, terms = libxc.parse_xc(name)
    except KeyError, ValueError, NotImplementedError:
        return False
    return not dispersion and bool(terms or any(exact_exchange))


def _is_element_covered(basis: str, atomic_number: int) -> bool:
    """Return whether `basis` describes all electrons of the element, or beyond krypton those outside def2's core."""
    from pyscf import gto, lib

    try:
        with warnings.catch_warnings(action="ignore"):
            shells = gto.basis.load(basis, gto.elements.ELEMENTS[atomic_number])
    except lib.exceptions.BasisNotFoundError, KeyError, FileNotFoundError:
        return False
    if atomic_number > _KRYPTON:
        return basis.lower().startswith("def2")
    return any(exponent > atomic_number**2 for shell in shells for exponent, *_ in shell[1:])  # a 1s function
