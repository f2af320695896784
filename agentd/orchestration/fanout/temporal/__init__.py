"""The daemon's part in a fan-out on several machines. It needs no extra, as only `cli.temporal` talks to Temporal."""
