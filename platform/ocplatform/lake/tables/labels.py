"""Quantum-chemical properties of molecules."""

from ocplatform.lake.schema import FLOAT32_LIST, FLOAT64, STRING, Column, Table
from ocplatform.lake.tables.molecules import MOLECULE_ID, STRUCTURE_ID

LABELS = Table(
    "labels",
    "structure and method",
    key=("structure_id", "method"),
    columns=[
        STRUCTURE_ID,
        MOLECULE_ID,
        Column("start_id", STRING, "the ingested structure that the calculation started from, if any"),
        Column("method", STRING, "level of theory; a property that it does not compute is null"),
        Column("homo_ev", FLOAT64, "energy of the highest occupied orbital", "eV"),
        Column("lumo_ev", FLOAT64, "energy of the lowest unoccupied orbital", "eV"),
        Column("gap_ev", FLOAT64, "LUMO − HOMO", "eV"),
        Column("s0s1_ev", FLOAT64, "vertical excitation energy of the lowest singlet, S1", "eV"),
        Column("s0t1_ev", FLOAT64, "vertical excitation energy of the lowest triplet", "eV"),
        Column("vertical_ip_ev", FLOAT64, "vertical ionization energy", "eV"),
        Column("vertical_ea_ev", FLOAT64, "vertical electron affinity, positive if the anion is bound", "eV"),
        Column("hole_reorg_ev", FLOAT64, "four-point reorganization energy for a hole", "eV"),
        Column("electron_reorg_ev", FLOAT64, "four-point reorganization energy for an electron", "eV"),
        Column("oscillator_strength", FLOAT64, "oscillator strength of S1"),
        Column("hole_electron_overlap", FLOAT64, "Σ √(hole × electron) over atoms for S1: 0 for pure charge transfer"),
        Column(
            "hole_electron_distance_angstrom", FLOAT64, "distance between the centers of S1's hole and electron", "Å"
        ),
        Column("s0s2_ev", FLOAT64, "vertical excitation energy of the second singlet", "eV"),
        Column("bright_ev", FLOAT64, "excitation energy of the first strongly absorbing singlet", "eV"),
        Column("bright_oscillator_strength", FLOAT64, "oscillator strength of that singlet"),
        Column("dipole_debye", FLOAT64, "dipole moment about the center of nuclear charge", "D"),
        Column("homo_minus_1_ev", FLOAT64, "energy of HOMO−1", "eV"),
        Column("homo_minus_2_ev", FLOAT64, "energy of HOMO−2", "eV"),
        Column("lumo_plus_1_ev", FLOAT64, "energy of LUMO+1", "eV"),
        Column("lumo_plus_2_ev", FLOAT64, "energy of LUMO+2", "eV"),
        Column("total_energy_ev", FLOAT64, "total energy, comparable only within one method", "eV"),
        Column("atom_charge", FLOAT32_LIST, "per atom: Mulliken charge"),
        Column("atom_homo_weight", FLOAT32_LIST, "per atom: Löwdin weight of the HOMO"),
        Column("atom_lumo_weight", FLOAT32_LIST, "per atom: Löwdin weight of the LUMO"),
        Column("atom_hole_weight", FLOAT32_LIST, "per atom: weight of S1's hole"),
        Column("atom_electron_weight", FLOAT32_LIST, "per atom: weight of S1's electron"),
        Column("atom_homo_bond_change", FLOAT32_LIST, "per atom: squared change of bond populations on ionization"),
        Column("atom_lumo_bond_change", FLOAT32_LIST, "per atom: the same on adding an electron to the LUMO"),
        Column("atom_s1_bond_change", FLOAT32_LIST, "per atom: the same on excitation to S1"),
        Column(
            "s0t1_adiabatic_ev", FLOAT64, "relaxed lowest triplet above the relaxed ground state; level xtb only", "eV"
        ),
    ],
)
