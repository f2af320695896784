"""Build and run agents, each with its tools, its permissions, its files and its sub-agents.

`build` puts any agent together, and runs those that only report, such as reviewers. `chain` decides each tool call.
`session` is an agent that can write, talk and be resumed, `work` runs one, and `extension` is how other features add to
it. `start` begins the job.
"""
