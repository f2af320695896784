"""Talking to the model. Only `client` imports the SDK, which takes seconds to load."""
