"""What a shell command would run and touch, worked out without running it."""
