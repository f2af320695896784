"""Reviews: what to read, what the model is shown, and what comes of its answer."""
