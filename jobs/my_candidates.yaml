# Ranks the molecules of one file, whatever else the lake holds. Writes LAKE/shortlist.csv and LAKE/report.html.
#   ocnet run my_candidates --set ingest.path=$PWD/candidates.csv
steps:
  ingest: {path: ../examples/semiconductors.csv}
  screen: {model: optical, solvent: toluene, select: SELECT molecule_id FROM ingest}
  shortlist:
    goals:
      emission_nm: {min: 440, max: 490}
      plqy: {min: 0.3}
  report: {}
