# Every stage on the real engines, small enough for two cores: ocnet run demo
steps:
  ingest: {path: ../examples/semiconductors.csv}
  generate: {count: 200, seed: 0, min_heavy_atoms: 9, max_heavy_atoms: 20, iridium_share: 0}
  complexes: {stage: generate, name: complexes, count: 4, max_heavy_atoms: 34, fused_share: 0, assembled_share: 0}
  design: {goals: ["s0s1_ev=2.6:3.2"], rounds: 2, count: 8, max_heavy_atoms: 20, search_size: 200}
  label: {level: xtb}
  label_dft:
    stage: label
    level: dft
    basis: 3-21g
    select: SELECT molecule_id FROM origins WHERE name IN ('thiophene', 'furan') LIMIT 2

  # Small molecules keep the MD, the DFT pairs and the DFT reorganisation energies to seconds.
  films:
    select: >
      SELECT molecule_id FROM labels JOIN molecules USING (molecule_id)
      WHERE method = 'gfn2-xtb' AND molecules.charge = 0 AND heavy_atoms <= 6
      ORDER BY hole_reorg_ev, molecule_id LIMIT 2
    molecules: 32
    duration_ps: 50
  dimers: {}
  couple: {level: fast}
  couple_dft:
    stage: couple
    level: dft
    select: SELECT dimer_id FROM dimers QUALIFY row_number() OVER (PARTITION BY film_id ORDER BY distance_angstrom) <= 2
  mobility: {solver: kmc, carriers: [hole]}

  features: {}
  dimer_features: {stage: features, kind: dimer}
  pretrain:
    kinds: [molecule, dimer]
    preset: tiny
    workers: 2
    resources: {cpus: 0.5}
    drop_positions: 0.5
    stage_1: {epochs: 4, learning_rate: 0.003}
    stage_2: {epochs: 8, learning_rate: 0.003}
  tune:
    from: models:/pretrain
    rows: SELECT smiles, s0s1_ev, gap_ev FROM labels JOIN molecules USING (molecule_id) WHERE method = 'gfn2-xtb'
    targets: [s0s1_ev, gap_ev]
    inputs: graph  # The targets are xTB's, so its values cannot be inputs.
    trials: 4
    epochs: 8

  screen: {model: "models:/tune"}
  shortlist: {goals: {s0s1_ev: {min: 2.6, max: 3.2}}, size: 8}
  report: {}
