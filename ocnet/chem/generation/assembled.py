"""Fragment assembly: a core with arms, in which donors and acceptors alternate, with or without bridges between."""

from random import Random

from ocnet.chem.generation.building_blocks import SampleRejectedError
from ocnet.chem.generation.fragments import CORE_ENTRY, FragmentGroup, FragmentLibrary
from ocnet.chem.generation.templates import LINK, SmilesWriter

_SYMMETRIC_PROBABILITY = 0.6
_BRIDGE_PROBABILITY = 0.5
_SPACER_PROBABILITY = 0.1
_MAX_UNUSED_ATOM_COUNT = 12  # heavy atoms


class AssembledBuilder:
    """The builder of the `assembled` family."""

    def __init__(self, fragments: FragmentLibrary) -> None:
        self._fragments = fragments
        self._cores = fragments.aromatic.filter(lambda fragment: fragment.site_counts[LINK] > 1)
        self._bridges = fragments.samplers["bridge"].filter(lambda fragment: fragment.site_counts[LINK] == 2)

    def build(self, writer: SmilesWriter, min_atom_count: int, max_atom_count: int) -> str:
        """Return a SMILES with `min_atom_count` to `max_atom_count` heavy atoms, or raise SampleRejectedError."""
        rng = writer.rng
        chain = self._fragments.sample_small_group("chain", rng) if self._fragments.samplers["chain"] else None
        core = self._fragments.sample_substituents(self._cores.sample(rng), rng, chain)._replace(entry=CORE_ENTRY)
        atom_budget, link_count = max_atom_count - core.heavy_atom_count, core.fragment.site_counts[LINK]
        role = _choose_next_role(core.fragment.role, rng)
        if atom_budget >= 6 * link_count and rng.random() < _SYMMETRIC_PROBABILITY:
            arms = [self._sample_arm(role, atom_budget // link_count, chain, rng)] * link_count
        elif link_count == 2 and atom_budget >= 12:
            arms = [self._sample_arm(role, int(atom_budget * rng.uniform(0.4, 0.6)), chain, rng)]
            arms.append(
                self._sample_arm(_choose_next_role(role, rng), atom_budget - arms[0].heavy_atom_count, chain, rng)
            )
        else:
            arms = [self._sample_arm(role, atom_budget, chain, rng)]
        if core.heavy_atom_count + sum(arm.heavy_atom_count for arm in arms) < min_atom_count:
            raise SampleRejectedError
        return core.with_links(arms).write(writer)

    def _sample_arm(self, role: str, atom_budget: int, chain: FragmentGroup | None, rng: Random) -> FragmentGroup:
        if atom_budget < 5:
            raise SampleRejectedError
        units: list[FragmentGroup] = []
        for _ in range(12):
            follows_unit = not units or units[-1].fragment.role in ("donor", "acceptor")
            is_bridged = (follows_unit and rng.random() < _BRIDGE_PROBABILITY) or atom_budget < 8
            sampler = self._bridges if is_bridged and self._bridges else self._fragments.samplers[role]
            unit = self._fragments.sample_substituents(sampler.sample(rng), rng, chain)
            remaining_budget = atom_budget - unit.heavy_atom_count
            is_terminal = unit.fragment.site_counts[LINK] == 1
            if remaining_budget < 0 or (is_terminal and remaining_budget > _MAX_UNUSED_ATOM_COUNT):
                continue
            if (
                units
                and remaining_budget >= 2
                and self._fragments.samplers["spacer"]
                and rng.random() < _SPACER_PROBABILITY
            ):
                units.append(self._fragments.sample_small_group("spacer", rng))
                remaining_budget -= units[-1].heavy_atom_count
            units.append(unit)
            atom_budget = remaining_budget
            if is_terminal or atom_budget < 6:
                break
            if unit.fragment.role == role:
                role = _choose_next_role(role, rng)
        if not units:
            raise SampleRejectedError
        arm = units.pop()
        while units:
            arm = units.pop().with_links([arm])
        return arm


def _choose_next_role(role: str, rng: Random) -> str:
    if role == "bridge":
        return "donor" if rng.random() < 0.5 else "acceptor"
    return "donor" if role == "acceptor" else "acceptor"
