"""How many CIF files of a directory are read, with each compound beside the formula that its file declares.

python benchmarks/film_crystals.py DATA/crystals/laboratory
"""

import sys
from pathlib import Path

from ocnet.errors import InputError, ItemError
from ocnet.film.cif.blocks import read_cif_blocks
from ocnet.film.crystal import build_crystal
from ocnet.film.elements import count_elements, format_formula


def describe_block(block):
    crystal = build_crystal(block)
    formulas = {format_formula(count_elements(species.atomic_numbers)) for species in crystal.unit_cell.species}
    return "; ".join([f"{' + '.join(formulas)} for {block.get_text('_chemical_formula_sum')!r}", *crystal.notes])


def main():
    paths, read_count = sorted(Path(sys.argv[1]).glob("*.cif")), 0
    for path in paths:
        try:
            print(path.name, *map(describe_block, read_cif_blocks(path)))
            read_count += 1
        except (InputError, ItemError) as error:
            print(path.name, "rejected:", error)
    print(f"{read_count} of {len(paths)} files were read")


if __name__ == "__main__":
    main()
