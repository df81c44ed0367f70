# Builds the encoder and the property models from the public data sets. Copy this file beside them, then:
#   ocnet run DATA/shipped_models.yaml --lake DATA/lake
# The models are written to DATA/weights. docs/model-cards.md lists the files, their sources and their terms.
steps:
  # Pretraining molecules: generated ones, and those of the computed and measured sets.
  generate: {count: 60_000, seed: 0}
  ocelot: {stage: ingest, path: ocelot.csv, split_column: split_molecule}
  compas1d: {stage: ingest, path: compas1d.csv, split_column: split_molecule}
  dyes_wb97xd3: {stage: ingest, path: computed/dyes_wb97xd3.csv}
  donor_acceptor_b3lyp: {stage: ingest, path: computed/donor_acceptor_b3lyp.csv}
  tadf_b3lyp: {stage: ingest, path: computed/tadf_b3lyp.csv}
  adiabatic_triplets: {stage: ingest, path: computed/adiabatic_triplets.csv}
  dyes: {stage: ingest, path: dyes.csv, split_column: split_publication, group_column: doi}
  phosirdb: {stage: ingest, path: PhosIrDB.csv, group_column: DOI}
  platinum: {stage: ingest, path: platinum_emitters.csv}

  # No molecule that one of these sets holds out is pretrained on.
  label:
    level: fast
    select: >
      SELECT molecule_id FROM molecules
      WHERE molecule_id NOT IN (SELECT molecule_id FROM measurements WHERE split IN ('valid', 'test'))
  features: {}
  encoder:
    stage: pretrain
    preset: small
    sets: [ocelot, compas1d, dyes_wb97xd3, donor_acceptor_b3lyp, tadf_b3lyp, adiabatic_triplets]
    drop_positions: 0.5
    stage_1: {epochs: 1, batch_size: 64, learning_rate: 0.003}
    stage_2: {epochs: 6, batch_size: 64, learning_rate: 0.003}
    half_precision: true
    out: weights/encoder

  electronic:
    <<: &finetune
      stage: finetune
      inputs: xtb
      members: 1
      batch_size: 64
      learning_rate: 0.003
      weight_decay: 0.05
      half_precision: true
    from: models:/encoder
    file: ocelot.csv
    targets:
      [homo_ev, lumo_ev, gap_ev, s0s1_ev, s0t1_ev, vertical_ip_ev, vertical_ea_ev, hole_reorg_ev, electron_reorg_ev]
    source: tuned LC-ωHPBE/def2-SVP (OCELOT)
    split_column: split_molecule
    epochs: 12
    out: weights/electronic

  # The metal complexes have no split. They are trained on, unless the dyes hold out their molecule or publication.
  optical:
    <<: *finetune
    from: models:/electronic
    rows: >
      WITH held_out AS (FROM measurements WHERE source = 'dyes' AND split <> 'train')
      SELECT smiles, solvent, coalesce(split, 'train') AS split, split_group AS doi,
        any_value(value) FILTER (property = 'absorption_nm') AS absorption_nm,
        any_value(value) FILTER (property = 'emission_nm') AS emission_nm,
        any_value(value) FILTER (property = 'plqy') AS plqy,
        any_value(value) FILTER (property = 'fwhm_nm') AS fwhm_nm,
        any_value(value) FILTER (property = 'log_extinction') AS log_extinction,
        any_value(value) FILTER (property = 'lifetime_ns') AS lifetime_ns
      FROM measurements JOIN molecules USING (molecule_id)
      WHERE measurements.source = 'dyes' OR (
        measurements.source IN ('PhosIrDB', 'platinum_emitters')
        AND NOT EXISTS (FROM held_out WHERE held_out.molecule_id = measurements.molecule_id)
        AND NOT EXISTS (FROM held_out WHERE lower(held_out.split_group) = lower(measurements.split_group))
      )
      GROUP BY set_id, position, smiles, solvent, split, split_group
    targets: [absorption_nm, emission_nm, plqy, fwhm_nm, log_extinction, lifetime_ns]
    source: measurements (Deep4Chem, FluoDB, PhosIrDB and others)
    split_column: split
    group_column: doi
    epochs: 14
    out: weights/optical

  triplet:
    <<: &finetune_by_publication
      <<: *finetune
      from: models:/electronic
      split_column: split_publication
      group_column: doi
      batch_size: 32
      learning_rate: 0.001
      epochs: 12
    file: tadf_gaps.csv
    targets: [delta_est_ev, t1_exp_ev]
    source: spectra of TADF emitters
    caveat: the training set has no wide singlet–triplet gap
    out: weights/triplet
  levels:
    <<: *finetune_by_publication
    file: energy_levels.csv
    targets: [homo_exp_ev, lumo_exp_ev, optical_gap_ev]
    source: reported levels of solar-cell materials (OPV-DB)
    out: weights/levels
  pce:
    <<: *finetune_by_publication
    from: models:/levels
    file: opv_pairs.csv
    smiles_column: [donor_smiles, acceptor_smiles]
    targets: [pce_percent, voc_v, jsc_ma_cm2, fill_factor]
    source: measured cells (OPV-DB)
    out: weights/pce
