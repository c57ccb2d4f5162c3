"""What every layer needs from the machine: devices, caches, files, locks, progress and signals."""
