"""The agents of a review: reviewers read the change, and verifiers judge their findings. Start with `model_review`."""
