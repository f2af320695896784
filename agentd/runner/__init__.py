"""The agents of one job: each is the loop, with its tools, its authority, its files and its sub-agents."""
