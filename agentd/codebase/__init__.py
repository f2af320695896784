"""Source code as reviewers and tools see it: masked text, outlines, and an index of names."""
