# Searches for blue emitters with a small singlet-triplet gap, with GFN2-xTB as the oracle. Writes LAKE/design.csv.
#   ocnet run design_tadf --set design.rounds=10
# Tight binding only ranks such gaps, so confirm the best candidates with DFT or by experiment.
steps:
  design:
    goals: ["s0s1_ev=2.6:3.0", "s1_t1_gap_ev=:0.2", "oscillator_strength=0.02:"]
    oracle: {level: xtb}  # `level: dft` takes hours for each molecule.
    rounds: 5
    count: 100
    max_heavy_atoms: 50
    # leads: [DABNA-1]  # Proposes only analogues of these.
  report: {}
