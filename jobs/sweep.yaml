# A sweep on the lake's own labels: a model that gives tight-binding S1 and T1 from the molecular graph alone.
#   ocnet run sweep --set tune.trials=64
steps:
  generate: {count: 3000, seed: 0, min_heavy_atoms: 12, max_heavy_atoms: 50}
  label: {level: fast}
  tune:
    rows: SELECT smiles, s0s1_ev, s0t1_ev FROM labels JOIN molecules USING (molecule_id) WHERE method = 'gfn2-xtb//ff'
    targets: [s0s1_ev, s0t1_ev]
    split: scaffold
    inputs: graph  # The targets are xTB's, so its values cannot be inputs.
    trials: 24
    resources: {cpus: 1}  # For each trial. With {gpus: 0.25}, four share a GPU.
    space:  # The same lines make a file for `ocnet tune --space`.
      learning_rate: {min: 0.0003, max: 0.006, log: true}
      weight_decay: {min: 0.001, max: 0.3, log: true}
      batch_size: [16, 32, 64]
      epochs: {min: 10, max: 30}
  report: {}
