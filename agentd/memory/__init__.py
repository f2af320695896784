"""Notes that outlast a job: decisions, constraints and risks."""
