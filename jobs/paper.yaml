# The paper's campaign, for the cluster in ray_cluster.yaml. See what it costs first:
#   ocnet run paper --plan
steps:
  # 15 million molecules, labelled with GFN2-xTB.
  generate: {count: 15_000_000, seed: 0}
  label: {level: xtb, resources: {memory_gb: 2}}

  # 100,000 films of the molecules with the lowest reorganisation energy, for either carrier.
  films:
    select: >
      SELECT molecule_id FROM labels WHERE method = 'gfn2-xtb'
      ORDER BY least(hole_reorg_ev, electron_reorg_ev), molecule_id LIMIT 100_000
    molecules: 128
    resources: {cpus: 4, gpus: 0, memory_gb: 8}  # With a GPU, or a fraction of one, OpenMM runs on CUDA.
  dimers: {distance: centre_of_mass, cutoff_angstrom: 10}

  # 9.5 million dimers by tight binding, and 1.8 million of them by DFT: film by film, as the cost is in the molecules.
  # Ids are hashes, so the films come in a random order.
  couple:
    level: fast
    select: SELECT dimer_id FROM dimers ORDER BY film_id, dimer_id LIMIT 9_500_000
    resources: {memory_gb: 3}
  couple_dft:
    stage: couple
    level: dft
    select: SELECT dimer_id FROM dimers ORDER BY film_id, dimer_id LIMIT 1_800_000
    resources: {cpus: 8, memory_gb: 28}

  # The mobilities of 80 films, by the paper's protocol.
  mobility:
    select: SELECT film_id FROM films ORDER BY film_id LIMIT 80
    disorder: false
    solver: kmc
    resources: {cpus: 8, memory_gb: 28}

  # The two encoders, 15 layers × 512, on 8 GPUs.
  features: {hydrogens: true}
  dimer_features: {stage: features, kind: dimer, hydrogens: true}
  pretrain: &pretrain
    kinds: [molecule]
    preset: paper
    workers: 8
    resources: {gpus: 1, cpus: 8}
    # 68 epochs of 15 million in batches of 128 are 8 million steps, 20,000 of them warm-up.
    stage_1: &schedule
      optimizer: adamw
      learning_rate: 0.001
      weight_decay: 0.0001
      clip_norm: 1.0
      batch_size: 128
      epochs: 68
      warmup: 0.0025
      report_every: 1000
    stage_2: *schedule
  pretrain_dimers:
    <<: *pretrain
    stage: pretrain
    kinds: [dimer]
    stage_1: &dimer_schedule {<<: *schedule, epochs: 108}
    stage_2: *dimer_schedule

  report: {}
