# `always_run` keeps a commit that only deletes from being skipped. `verbose` shows "not reviewed" on a pass.
# pre-commit passes on only one ref of a push. To gate them all, use the hook that `agentd init` installs.
- id: agentd-pre-push
  name: agentd (review the push)
  entry: agentd hook pre-push
  language: python
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"

- id: agentd-post-commit
  name: agentd (start a background review)
  entry: agentd hook post-commit
  language: python
  stages: [post-commit]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "3.2.0"

# post-commit does nothing during a rebase. This starts the one review that follows it.
- id: agentd-post-rewrite
  name: agentd (start a background review after a rebase)
  entry: agentd hook post-rewrite
  language: python
  stages: [post-rewrite]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "3.2.0"

- id: agentd-pre-commit
  name: agentd (review the commit)
  entry: agentd hook pre-commit
  language: python
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
