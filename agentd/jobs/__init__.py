"""Jobs and their scheduling, and what the daemon gives to every method and every job."""
