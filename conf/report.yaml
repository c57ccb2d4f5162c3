defaults:
  - quiet_hydra
  - _self_

scores: scores  # every evaluation at or below this folder
published: false  # true puts the paper's own figures beside yours
merge: false  # true averages runs whose fingerprints differ, as on other engines, but not in code or data
out: report
