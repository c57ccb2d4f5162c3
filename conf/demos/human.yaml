source: human
count: 60
path: null  # a LeRobot dataset or an npz batch in upstream's layout; without it, the published one is downloaded
repository: null  # on the Hugging Face hub, instead of the published one
revision: null  # a branch, tag or commit; the published data is pinned, and any other repository is at main
