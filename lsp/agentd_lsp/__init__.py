"""The language server: a thin client of the daemon, which it reaches only through its socket."""
