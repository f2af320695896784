"""Large jobs in waves, with a gate after each that code evaluates."""
