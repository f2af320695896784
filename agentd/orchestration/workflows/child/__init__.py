"""What runs in a script's own process. It imports only the standard library."""
