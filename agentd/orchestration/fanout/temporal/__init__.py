"""Fan-out on several machines. The daemon imports `clone`, `grant` and `patches`, which need no extra."""
