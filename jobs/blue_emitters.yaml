# Screens for narrow, bright blue emitters. Writes LAKE/shortlist.csv and, with drawings, LAKE/report.html.
#   ocnet run blue_emitters --set ingest.path=$PWD/my_candidates.csv --set generate.count=100000
steps:
  ingest: {path: ../examples/semiconductors.csv}
  generate: {count: 10000, seed: 0, min_heavy_atoms: 18, max_heavy_atoms: 60}

  # Every molecule of the lake, from its molecular graph alone.
  screen: {model: optical, solvent: toluene, fast: true}
  promising:
    stage: shortlist
    size: 200
    goals: &blue
      emission_nm: {min: 450, max: 470}
      fwhm_nm: {max: 60}
      plqy: {min: 0.5}

  # The best 200 again, with a conformer and a tight-binding calculation as inputs.
  confirm:
    stage: screen
    model: optical
    solvent: toluene
    select: SELECT molecule_id FROM promising
  finalists: {stage: shortlist, size: 32, goals: *blue}

  # Relaxed with GFN2-xTB; `level: dft` takes hours. To set conditions on the results, add them to the last `select`.
  label:
    level: xtb
    select: SELECT molecule_id FROM finalists
  shortlist:
    size: 24
    goals: *blue
    select: SELECT molecule_id FROM finalists SEMI JOIN labels USING (molecule_id)

  report: {}
