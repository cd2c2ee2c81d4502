"""A mode is a setting that an array library keeps for each thread, such as `no_grad`. Calls share one thread."""
