"""What the agents of a run are told."""
