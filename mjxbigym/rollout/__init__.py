"""Playing episodes: the collector on the device, the loop on the host, the pool of starts and the recorder."""
