source: scripted
count: 60
