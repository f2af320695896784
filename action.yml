name: agentd review
description: Review a pull request with agentd, and comment on it. Check out the repository with fetch-depth 0 first.

inputs:
  api-key:
    description: An Anthropic API key. Without one the step fails, unless depth is checks.
    default: ""
  github-token:
    description: A token with the permission pull-requests write.
    default: ${{ github.token }}
  depth:
    description: checks, quick, standard or deep. By default the repository's settings decide.
    default: ""
  model:
    description: A model id, or opus, sonnet or haiku.
    default: ""
  max-cost:
    description: The most that one run may spend, in dollars.
    default: "2"
  sarif:
    description: Set this to true to upload the findings to code scanning too.
    default: "false"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false

    # Without -I, Python would import the pull request's files from the current folder.
    - name: Install agentd
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/agentd"
        "$RUNNER_TEMP/agentd/bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[github]"

    - name: Restore earlier results
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/agentd-results
        key: agentd-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: agentd-${{ github.event.pull_request.number }}-

    - name: Review
      id: review
      shell: bash
      env:
        ANTHROPIC_API_KEY: ${{ inputs.api-key }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        DEPTH: ${{ inputs.depth }}
        MODEL: ${{ inputs.model }}
        MAX_COST: ${{ inputs.max-cost }}
        SARIF: ${{ inputs.sarif }}
      run: |
        agentd=$RUNNER_TEMP/agentd/bin/agentd
        kept=$RUNNER_TEMP/agentd-results
        state=$(git rev-parse --git-common-dir)/agentd
        mkdir -p "$kept" "$state"
        chmod 700 "$state"
        cp -R "$kept/." "$state"
        # Settings, rules and dismissals come from the default branch, which a checkout does not record.
        git symbolic-ref refs/remotes/origin/HEAD "refs/remotes/origin/$DEFAULT_BRANCH"

        options=(--post ${DEPTH:+--depth "$DEPTH"} ${MODEL:+--model "$MODEL"} ${MAX_COST:+--max-cost "$MAX_COST"})
        # What the model writes must not be taken for a workflow command.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        status=0
        if [ "$SARIF" = true ]; then
          "$agentd" review "${options[@]}" --format sarif >"$RUNNER_TEMP/agentd.sarif" || status=$?
        else
          "$agentd" review "${options[@]}" || status=$?
        fi
        echo "::$resume::"

        env -u GITHUB_TOKEN "$agentd" daemon stop
        rm -f "$kept"/*
        find "$state" -maxdepth 1 \( -name format -o -name '*.db' -o -name '*.db-wal' \) -exec cp {} "$kept" \;
        if grep -qs '"executionSuccessful": true' "$RUNNER_TEMP/agentd.sarif"; then
          echo "sarif=$RUNNER_TEMP/agentd.sarif" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"

    - name: Keep the results
      if: ${{ !cancelled() }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/agentd-results
        key: agentd-${{ github.event.pull_request.number }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Upload to code scanning
      if: ${{ !cancelled() && steps.review.outputs.sarif }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.review.outputs.sarif }}
        category: agentd
        ref: refs/pull/${{ github.event.pull_request.number }}/head
        sha: ${{ github.event.pull_request.head.sha }}
