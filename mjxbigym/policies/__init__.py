"""All that can choose actions: checkpoints, servers, programs, callables and the idle baseline."""
