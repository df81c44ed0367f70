"""The samples of one row of a user's table. Native code runs here, so callers use killable worker processes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ocnet.chem.connectivity import find_bonds
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule, from_geometry
from ocnet.errors import ItemError
from ocnet.io.entry import Entry
from ocnet.learn.features.dimers import featurize_dimer
from ocnet.learn.features.molecules import build_sample, featurize_molecule
from ocnet.learn.features.spec import FeatureSpec, SampleKind
from ocnet.model.samples import Samples

# reject: fail; unit: featurize the capped repeat unit; oligomers: also two oligomers, to extrapolate over.
PolymerMode = Literal["reject", "unit", "oligomers"]

FEATURIZATION_TIMEOUT_S = 600
KIND_DETECTION_ENTRY_COUNT = 20


@dataclass(frozen=True, eq=False, slots=True)
class FeaturizedEntry:
    """One structure, featurized for one or more specs."""

    smiles: tuple[str, ...]  # the standard SMILES of the molecule, or of both monomers
    samples: Mapping[FeatureSpec, Samples]
    standardization_note: str = ""
    fallback_note: str = ""  # why only the graph was featurized, if a spec asked for more
    is_polymer: bool = False  # `smiles` has two `*`, and `samples` hold the capped repeat unit
    oligomers: dict[int, FeaturizedEntry] = field(default_factory=dict)  # by length

    @property
    def note(self) -> str:
        return "; ".join(filter(None, (self.standardization_note, self.fallback_note)))


class SerializedSamples(Mapping[FeatureSpec, Samples]):
    """Samples that are decoded on access. Small arrays take about three times the memory of their bytes."""

    __slots__ = ("_bytes_by_name",)

    def __init__(self, samples: Mapping[FeatureSpec, Samples]) -> None:
        self._bytes_by_name = {spec.name: sample.to_bytes() for spec, sample in samples.items()}

    def __getitem__(self, spec: FeatureSpec) -> Samples:
        return Samples.from_bytes(self._bytes_by_name[spec.name])

    def __iter__(self) -> Iterator[FeatureSpec]:
        return map(FeatureSpec.from_name, self._bytes_by_name)

    def __len__(self) -> int:
        return len(self._bytes_by_name)


def featurize_entry(
    entry: Entry,
    specs: Collection[FeatureSpec],
    polymer_mode: PolymerMode = "reject",
) -> FeaturizedEntry:
    """Featurize `entry` for each of `specs`, which must be of one kind.

    If the conformer or the label fails, the sample has graph inputs only and `fallback_note` gives the reason.
    `polymer_mode` applies if `entry` is a polymer.

    Raises:
        ItemError: The structure cannot be read, or a spec that needs positions cannot get them.
    """
    if any(spec.kind == "dimer" for spec in specs):
        monomers = [from_geometry(geometry) for geometry in _split_monomers(entry)]
        smiles = tuple(sorted(molecule.smiles for molecule, _ in monomers))
        return FeaturizedEntry(smiles, {spec: featurize_dimer(monomers, spec) for spec in specs})

    if polymer_mode == "reject" or not (repeat_unit := entry.load_repeat_unit()):
        return _featurize_structure(*entry.load(), specs)
    capped = _featurize_structure(repeat_unit.build_oligomer(1), None, specs)
    molecules = repeat_unit.build_oligomers() if polymer_mode == "oligomers" else {}
    oligomers = {length: _featurize_structure(molecule, None, specs) for length, molecule in molecules.items()}
    fallback_note = next(filter(None, (part.fallback_note for part in (capped, *oligomers.values()))), "")
    return FeaturizedEntry((repeat_unit.smiles,), capped.samples, repeat_unit.note, fallback_note, True, oligomers)


def _featurize_structure(
    molecule: Molecule,
    file_geometry: Geometry | None,
    specs: Collection[FeatureSpec],
) -> FeaturizedEntry:
    if not molecule.heavy_atom_count:
        raise ItemError("unsupported", "the molecule has no heavy atom")
    samples, fallback_note = {}, ""
    for spec in specs:
        geometry = file_geometry if spec.given_geometry else None
        try:
            samples[spec] = featurize_molecule(molecule, spec, geometry=geometry)
        except ItemError as error:
            if spec.needs_positions:
                raise
            samples[spec], fallback_note = build_sample(molecule, spec), f"graph inputs only, because {error}"
    return FeaturizedEntry((molecule.smiles,), samples, molecule.note, fallback_note)


def detect_sample_kind(entries: Sequence[Entry]) -> SampleKind:
    """Return "dimer" if most of the first `KIND_DETECTION_ENTRY_COUNT` `entries` are dimers, else "molecule"."""
    head = entries[:KIND_DETECTION_ENTRY_COUNT]
    return "dimer" if sum(map(_is_dimer, head)) > len(head) / 2 else "molecule"


def _is_dimer(entry: Entry) -> bool:
    """Return whether `entry` is two equal molecules or two closed-shell π systems, unlike a salt or a solvate."""
    try:
        first, second = _split_monomers(entry)
    except ItemError:
        return False
    if sorted(first.atomic_numbers) == sorted(second.atomic_numbers):
        return True
    return _is_closed_shell_pi_system(first) and _is_closed_shell_pi_system(second)


def _is_closed_shell_pi_system(geometry: Geometry) -> bool:
    """A monovalent ion fails this test, since its neutral form has an odd number of electrons."""
    degrees = find_bonds(geometry, scale=1.3).sum(axis=1)
    return bool(geometry.atomic_numbers.sum() % 2 == 0 and (degrees[geometry.atomic_numbers == 6] < 4).sum() >= 2)


def _split_monomers(entry: Entry) -> tuple[Geometry, Geometry]:
    geometry = entry.load_geometry()
    from ocnet.quantum.couplings.dimer import split_dimer  # Loads SciPy, which a table of SMILES does not need.

    return split_dimer(geometry)
