source: human
count: 60
path: null  # a LeRobot dataset or an npz batch in upstream's layout; without it, the published one is downloaded
