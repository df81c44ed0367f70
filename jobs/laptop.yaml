# A small campaign that fits a night on 8 cores. It can be stopped at any time, and a rerun resumes it.
#   ocnet run laptop --plan
steps:
  ingest: {path: ../examples/semiconductors.csv}
  generate: {count: 20_000, seed: 0, min_heavy_atoms: 12, max_heavy_atoms: 50}
  label: {level: xtb}

  films:
    select: >
      SELECT molecule_id FROM labels JOIN molecules USING (molecule_id)
      WHERE method = 'gfn2-xtb' AND charge = 0 AND heavy_atoms <= 24 ORDER BY hole_reorg_ev, molecule_id LIMIT 8
    molecules: 100
  dimers: {}
  couple: {level: fast}
  couple_dft:
    stage: couple
    level: dft
    select: SELECT dimer_id FROM dimers ORDER BY film_id, "second", "first" LIMIT 48
  mobility: {}

  features: {}
  dimer_features: {stage: features, kind: dimer}
  pretrain:
    kinds: [molecule, dimer]
    preset: small
    workers: 2
    resources: {cpus: 4}
    drop_positions: 0.5
    stage_1: {epochs: 10}
    stage_2: {epochs: 20}
  tune:
    from: models:/pretrain
    rows: SELECT smiles, s0s1_ev, hole_reorg_ev FROM labels JOIN molecules USING (molecule_id) WHERE method = 'gfn2-xtb'
    targets: [s0s1_ev, hole_reorg_ev]
    inputs: graph
    trials: 8
    epochs: 15
    members: 2

  # The trained model screens ten times as many molecules as were labelled.
  candidates: {stage: generate, name: candidates, count: 200_000, seed: 1, min_heavy_atoms: 12, max_heavy_atoms: 50}
  screen: {model: "models:/tune", fast: true, select: SELECT molecule_id FROM candidates}
  shortlist: {goals: {s0s1_ev: {min: 2.6, max: 2.9}, hole_reorg_ev: {max: 0.15}}}
  report: {}
