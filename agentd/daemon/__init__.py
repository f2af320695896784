"""The daemon: its socket, its jobs, and the wiring of everything below."""
