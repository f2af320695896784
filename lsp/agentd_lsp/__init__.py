"""The home of the language server. Like the hooks, it may reach the daemon only through its socket."""
