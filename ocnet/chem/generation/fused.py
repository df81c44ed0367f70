"""Ring fusion: rings are added to the perimeter of a core, on an edge, across a peri edge or across a bay.

Each addition replaces two hydrogens by a closed-shell bridge, so the result is a closed shell too, and heteroatoms of
different pieces are never bonded. Only the perimeter is tracked: where it is too concave, atoms would overlap.
"""

from random import Random

from ocnet.chem.generation.building_blocks import SampleRejectedError
from ocnet.chem.generation.fragments import FragmentLibrary
from ocnet.chem.generation.rings import GROUP_TURN_DEG, SMALL_GROUP_TURN_DEG, PerimeterAtom, RingPiece, parse_rings
from ocnet.chem.generation.templates import SmilesWriter

_MIN_CONCAVITY_DEG = -146  # A bay is -120 and a cove -180.
_CONCAVITY_WINDOW = 8
_MAX_CURVATURE_DEG = 24  # the angle deficit summed over the interior atoms; two five-membered peri rings reach it
_MAX_ACENE_LENGTH = 2
_MAX_CORE_ATOM_COUNT = 56  # heavy atoms, before any pendant groups
_MAX_BRIDGE_TYPE_COUNT = 4
_UNFUSED_CORE_PROBABILITY = 0.1


class FusedBuilder:
    """The builder of the `fused` family."""

    def __init__(self, text: str, fragments: FragmentLibrary) -> None:
        self._cores, self._bridges = parse_rings(text)
        self._fragments = fragments

    def build(self, writer: SmilesWriter, min_atom_count: int, max_atom_count: int) -> str:
        """Return a SMILES with `min_atom_count` to `max_atom_count` heavy atoms, or raise SampleRejectedError."""
        rng = writer.rng
        system = _RingSystem(self._cores.sample(rng), writer)
        core_size = min(max_atom_count, max(16, max_atom_count * rng.uniform(0.4, 1.05)), _MAX_CORE_ATOM_COUNT)
        used_bridges: list[RingPiece] = []
        for _ in range(24):
            if system.heavy_atom_count > core_size - 1 or not self._bridges:
                break
            # Real materials repeat a few kinds of ring.
            bridge = (
                rng.choice(used_bridges)
                if rng.random() < len(set(used_bridges)) / _MAX_BRIDGE_TYPE_COUNT
                else self._bridges.sample(rng)
            )
            if system.heavy_atom_count + bridge.heavy_atom_count <= min(max_atom_count, core_size + 6) and system.fuse(
                bridge, rng
            ):
                used_bridges.append(bridge)
        if not used_bridges and self._bridges and rng.random() > _UNFUSED_CORE_PROBABILITY:
            raise SampleRejectedError
        for group_count in range(6):
            atom_budget = max_atom_count - system.heavy_atom_count
            is_complete = group_count >= 2 or (atom_budget < 5 and rng.random() < 0.5)
            if atom_budget < 1 or (is_complete and system.heavy_atom_count >= min_atom_count):
                break
            sites = system.select_open_sites(min(atom_budget // 30 + rng.choice((1, 2, 2)), atom_budget, 4), rng)
            if not sites:
                break
            group = self._fragments.sample_pendant_group(atom_budget // len(sites), rng)
            for slot in sites:
                system.slots[slot] += f"({group.write(writer)})"
            system.heavy_atom_count += len(sites) * group.heavy_atom_count
        if not min_atom_count <= system.heavy_atom_count <= max_atom_count:
            raise SampleRejectedError
        return system.write()


class _RingSystem:
    def __init__(self, core: RingPiece, writer: SmilesWriter) -> None:
        self._writer, self._pieces, self._perimeter, self._curvature = (
            writer,
            [core],
            list(core.perimeter),
            core.curvature,
        )
        self.slots, self.heavy_atom_count = [""] * core.slot_count, core.heavy_atom_count

    def fuse(self, bridge: RingPiece, rng: Random) -> bool:
        """Add `bridge` at a random valid position, and return whether there was one."""
        perimeter, span, offset = self._perimeter, bridge.span, len(self.slots)
        starts = [i for i in range(len(perimeter)) if perimeter[i].slot >= 0 and perimeter[i + 1 - span].slot >= 0]
        while starts:
            start = starts.pop(int(rng.random() * len(starts)))
            rotated = perimeter[start + 1 :] + perimeter[: start + 1]
            first, *inner, last = rotated[-span:]
            deficits = [360 - bridge.angle - atom.angle for atom in inner]
            curvature = self._curvature + bridge.curvature + sum(deficits)
            if any(abs(deficit) > 12 for deficit in deficits) or curvature > max(_MAX_CURVATURE_DEG, self._curvature):
                continue
            # A ring on a single bond makes the adjacent ring quinoid, which is allowed only in a short acene.
            acene_length = 1 if inner or first.double_bond_slot == last.slot else first.acene_length + 1
            if acene_length > 1 and (acene_length > _MAX_ACENE_LENGTH or first.angle != 120):
                continue
            direction = 1 if rng.random() < 0.5 else -1
            added = [
                PerimeterAtom(slot + offset if slot >= 0 else -1, double_bond_slot + offset, angle, turn, acene_length)
                for slot, double_bond_slot, angle, turn, _ in bridge.perimeter[::direction]
            ]
            junctions = [
                PerimeterAtom(-1, -1, c.angle + bridge.angle, 180 - c.angle - bridge.angle, 0) for c in (first, last)
            ]
            new_perimeter = [junctions[0], *added, junctions[1], *rotated[:-span]]
            if (
                min(_compute_concavity(new_perimeter, 0), _compute_concavity(new_perimeter, len(added) + 1))
                < _MIN_CONCAVITY_DEG
            ):
                continue
            self.slots += [""] * bridge.slot_count
            for atom, end, label in zip(
                (first, last), bridge.ends[::direction], self._writer.allocate_labels(2), strict=True
            ):
                self.slots[atom.slot] += label
                self.slots[end + offset] += label
            self._pieces.append(bridge)
            self._perimeter, self._curvature = new_perimeter, curvature
            self.heavy_atom_count += bridge.heavy_atom_count
            return True
        return False

    def select_open_sites(self, max_count: int, rng: Random) -> list[int]:
        """Reserve up to `max_count` random perimeter slots that are not in a bay, nor ortho or peri to a group."""
        perimeter, selected_slots = self._perimeter, list[int]()
        indices = [i for i, atom in enumerate(perimeter) if atom.slot >= 0]
        while indices and len(selected_slots) < max_count:
            index = indices.pop(int(rng.random() * len(indices)))
            sides = [
                [perimeter[(index + direction * step) % len(perimeter)].turn for step in (1, 2)]
                for direction in (-1, 1)
            ]
            if not any(near == GROUP_TURN_DEG or (near < 0 and far <= SMALL_GROUP_TURN_DEG) for near, far in sides):
                selected_slots.append(perimeter[index].slot)
                perimeter[index] = PerimeterAtom(-1, -1, perimeter[index].angle, GROUP_TURN_DEG, 0)
        return selected_slots

    def write(self) -> str:
        parts, offset = [], 0
        for piece in self._pieces:
            parts.append(piece.template.fill(self._writer, self.slots[offset : offset + piece.slot_count]))
            offset += piece.slot_count
        return ".".join(parts)


def _compute_concavity(perimeter: list[PerimeterAtom], index: int) -> int:
    """Return the most negative sum of turns over the segments of `perimeter` that contain `index`."""
    concavity, size = perimeter[index].turn, len(perimeter)
    for direction in (-1, 1):
        total = minimum = 0
        for step in range(1, _CONCAVITY_WINDOW):
            total += perimeter[(index + direction * step) % size].turn
            if total < minimum:
                minimum = total
        concavity += minimum
    return concavity
