name: berth
description: Check placement in Kubernetes manifests, charts and overlays (node selectors, affinity, spread constraints and tolerations)
branding:
  icon: anchor
  color: blue

inputs:
  paths:
    description: Files and folders to check, one to a line
    default: .
  exclude:
    description: Patterns of files and folders to leave out, one to a line
  policy:
    description: The policy file
  baseline:
    description: A file from `berth check --write-baseline`; only findings that are not in it count
  cluster:
    description: A snapshot from `berth snapshot`, to find workloads that cannot run on that cluster
  namespace:
    description: The namespace of objects that name none
  fail-on:
    description: The least severity that fails the step, error or warning
    default: error
  render:
    description: With false, do not run helm or kustomize
    default: "true"
  fetch:
    description: With true, first download the charts and bases that the manifests name
    default: "false"
  cache-dir:
    description: Where those downloads are kept, for actions/cache
  strict:
    description: With true, fail the step if anything could not be checked
    default: "false"
  sarif-file:
    description: Also write the findings to this file as SARIF

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install berth
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # The checker needs a few of the package's dependencies; the others are the webhook's.
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/berth"
        pip=("$RUNNER_TEMP/berth/bin/pip" install --quiet --disable-pip-version-check --no-deps)
        "${pip[@]}" --constraint "$GITHUB_ACTION_PATH/requirements.txt" pyyaml msgspec pathspec platformdirs "$GITHUB_ACTION_PATH"

    - name: Check
      shell: bash
      # Inputs arrive through the environment, so that none is ever read as shell.
      env:
        PATHS: ${{ inputs.paths }}
        EXCLUDE: ${{ inputs.exclude }}
        POLICY: ${{ inputs.policy }}
        BASELINE: ${{ inputs.baseline }}
        CLUSTER: ${{ inputs.cluster }}
        NAMESPACE: ${{ inputs.namespace }}
        FAIL_ON: ${{ inputs.fail-on }}
        RENDER: ${{ inputs.render }}
        FETCH: ${{ inputs.fetch }}
        CACHE_DIR: ${{ inputs.cache-dir }}
        STRICT: ${{ inputs.strict }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        input=(${POLICY:+"--policy=$POLICY"} ${NAMESPACE:+"--namespace=$NAMESPACE"} ${CACHE_DIR:+"--cache-dir=$CACHE_DIR"})
        while read -r pattern; do input+=(${pattern:+"--exclude=$pattern"}); done <<< "$EXCLUDE"
        while read -r path; do input+=(${path:+"${path/#-/./-}"}); done <<< "$PATHS"
        # What cannot be fetched is listed by the check.
        if [ "$FETCH" = true ]; then "$RUNNER_TEMP/berth/bin/berth" fetch "${input[@]}" || true; fi
        check=("$RUNNER_TEMP/berth/bin/berth" check "--fail-on=$FAIL_ON" "${input[@]}")
        check+=(${BASELINE:+"--baseline=$BASELINE"} ${CLUSTER:+"--cluster=$CLUSTER"})
        if [ "$RENDER" = false ]; then check+=(--no-render); fi
        if [ "$STRICT" = true ]; then check+=(--strict); fi
        if [ -n "$SARIF_FILE" ]; then
          # Written elsewhere first, since the pull request may have put a link at that name.
          "${check[@]}" --format=sarif > "$RUNNER_TEMP/berth.sarif" 2> /dev/null || true # the last line gives the verdict
          if [ -L "$SARIF_FILE" ]; then rm -- "$SARIF_FILE"; fi
          if [ -s "$RUNNER_TEMP/berth.sarif" ]; then mv -f -- "$RUNNER_TEMP/berth.sarif" "$SARIF_FILE"; fi
        fi
        "${check[@]}" --format=github
