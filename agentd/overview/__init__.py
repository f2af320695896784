"""The overview of findings, proposals and jobs that editors are kept up to date with."""
