# Films of small molecules with PW91 couplings: the data of the `coupling` model.
#   ocnet run scripts/coupling_pairs.yaml --lake LAKE
steps:
  ingest: {path: data/coupling_molecules.csv}
  films: {molecules: 32, duration_ps: 50}
  dimers: {}
  couple:
    level: dft
    # DFT's cost is in the molecules, so the pairs are those among the first 20.
    select: SELECT dimer_id FROM dimers WHERE "second" < 20
