source: scripted
count: 60
path: null
