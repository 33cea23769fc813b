name: berth
description: Check placement in Kubernetes manifests, charts and overlays (node selectors, affinity, spread constraints and tolerations)
branding:
  icon: anchor
  color: blue

inputs:
  paths:
    description: Files, folders or shell patterns to check, one to a line
    default: .
  base:
    description: >-
      Only what is new or worse since this revision counts. With auto, it is the base of the pull request or of the
      merge queue's entry, and other events check everything. With none, everything is always checked
    default: auto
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
  markdown-file:
    description: Also write the job's summary to this file, for a step that posts it as a comment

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
      # Without -I, Python would import a venv.py that the pull request holds.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/berth"
        pip=("$RUNNER_TEMP/berth/bin/pip" install --quiet --disable-pip-version-check --no-deps)
        "${pip[@]}" --constraint "$GITHUB_ACTION_PATH/requirements.txt" pyyaml msgspec pathspec platformdirs "$GITHUB_ACTION_PATH"

    - name: Find the base
      shell: bash
      # Inputs arrive through the environment, so that none is ever read as shell.
      env:
        BASE: ${{ inputs.base }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        GIT_TERMINAL_PROMPT: "0"
      run: |
        is_shallow() { [ "$(git rev-parse --is-shallow-repository)" = true ]; }
        fetch() { git fetch --quiet --no-tags --no-recurse-submodules "$@"; }
        # A shallow checkout hides a commit's parents from everything but its own text.
        read -r first second <<< "$(git cat-file commit HEAD 2> /dev/null | sed -n '/^$/q; s/^parent //p' | tr '\n' ' ')"
        # Prints the commit at which HEAD parted from a revision, and fetches what the checkout lacks for that.
        fork_point() {
          if ! commit=$(git rev-parse --quiet --verify --end-of-options "$1^{commit}"); then
            if is_shallow; then fetch --depth=1 -- origin "${1#origin/}"; else fetch -- origin "${1#origin/}"; fi || return
            commit=$(git rev-parse --verify 'FETCH_HEAD^{commit}') || return
          fi
          if [ "$commit" = "$first" ]; then echo "$commit"; return; fi
          if is_shallow && ! git merge-base --is-ancestor "$commit" HEAD; then fetch --unshallow origin "$commit" || return; fi
          git merge-base "$commit" HEAD
        }
        event_base() {
          if [ "$GITHUB_EVENT_NAME" = pull_request_target ] && [ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ]; then
            echo "The checkout is the target branch, and not the pull request." >&2
            return 1
          elif [ -n "$PULL_HEAD" ] && [ "$second" = "$PULL_HEAD" ]; then
            fork_point "$first" # GitHub's trial merge, which may be with a later commit than the event names
          else
            fork_point "${QUEUE_BASE:-$PULL_BASE}"
          fi
        }
        found=
        case "$BASE" in
          none | false | "") ;;
          auto)
            if [ -n "$QUEUE_BASE$PULL_BASE" ] && ! found=$(event_base); then
              echo "::warning title=berth::The base could not be read, so old findings count too." \
                "Check out the pull request with fetch-depth: 0, or set base: none."
            fi ;;
          *) found=$(fork_point "$BASE") || found=$BASE ;; # berth says what is wrong with it
        esac
        # berth uses no network, and a partial clone downloads the base's files only when they are read.
        if [ -n "$found" ] && git config remote.origin.promisor > /dev/null; then
          git diff --shortstat --end-of-options "$found" -- > /dev/null || true
        fi
        printf %s "$found" > "$RUNNER_TEMP/berth/base"

    - name: Check
      shell: bash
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
        MARKDOWN_FILE: ${{ inputs.markdown-file }}
      run: |
        input=(${POLICY:+"--policy=$POLICY"} ${NAMESPACE:+"--namespace=$NAMESPACE"} ${CACHE_DIR:+"--cache-dir=$CACHE_DIR"})
        while read -r pattern; do input+=(${pattern:+"--exclude=$pattern"}); done <<< "$EXCLUDE"
        if ! shopt -s globstar 2> /dev/null && [[ $PATHS == *'**'* ]]; then
          echo "::error title=berth::** in paths needs bash 4 or later."
          exit 2
        fi
        while read -r pattern; do
          # With no IFS a pattern is matched and not split. One that matches nothing stays, and berth reports it.
          # shellcheck disable=SC2206
          if [ -e "$pattern" ]; then paths=("$pattern"); else IFS=; paths=($pattern); unset IFS; fi
          input+=("${paths[@]/#-/./-}")
        done <<< "$PATHS"
        base=$(cat "$RUNNER_TEMP/berth/base" 2> /dev/null) || true
        input=(${base:+"--base=$base"} "${input[@]}")
        # What cannot be fetched is listed by the check.
        if [ "$FETCH" = true ]; then "$RUNNER_TEMP/berth/bin/berth" fetch "${input[@]}" || true; fi
        summary=$RUNNER_TEMP/berth/summary.md
        echo "### berth: the check did not run; the step's log says why" > "$summary"
        check=(--format=github "--report=markdown=$summary" "--fail-on=$FAIL_ON")
        check+=(${BASELINE:+"--baseline=$BASELINE"} ${CLUSTER:+"--cluster=$CLUSTER"})
        check+=(${SARIF_FILE:+"--report=sarif=$SARIF_FILE"} ${MARKDOWN_FILE:+"--report=markdown=$MARKDOWN_FILE"})
        if [ "$RENDER" = false ]; then check+=(--no-render); fi
        if [ "$STRICT" = true ]; then check+=(--strict); fi
        status=0
        "$RUNNER_TEMP/berth/bin/berth" check "${check[@]}" "${input[@]}" || status=$?
        cat "$summary" >> "${GITHUB_STEP_SUMMARY:-/dev/null}"
        exit "$status"
