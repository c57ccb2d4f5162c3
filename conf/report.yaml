defaults:
  - quiet_hydra
  - _self_

scores: scores  # every evaluation at or below this folder
published: false  # true puts the paper's own figures beside yours
merge: false  # true averages runs whose fingerprints differ, as on other engines, but not in code or data
tasks: null  # a list of the rows, in order; all unless given
columns: null  # a list of the columns, in order, each by its name or by words in it; all unless given
names: null  # a list of new names, one for each column
baseline: null  # the column that the others are compared with; the first unless given
departures: brief  # all also lists each setting that a preset changes
out: report
