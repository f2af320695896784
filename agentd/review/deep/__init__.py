"""Deep review: specialists read, and a devil's advocate challenges their findings. Start with `model_review`."""
