# A GitLab job that checks what a merge request changes. docs/ci.md says how to include it.
#
# It reads the variables below. They reach the script through the environment, so that none is ever read as shell.
#
#   BERTH_SOURCE     Where pip gets berth, such as git+https://HOST/OWNER/berth.git@REVISION. Needed unless the image has it
#   BERTH_PATHS      Files, folders or shell patterns to check, one to a line. Default: .
#   BERTH_BASE       Only what is new or worse since this revision counts. With auto, the default, it is the merge
#                    request's base, and other pipelines check everything. With none, everything is always checked
#   BERTH_EXCLUDE    Patterns of files and folders to leave out, one to a line
#   BERTH_FETCH      With true, first download the charts and bases that the manifests name
#   BERTH_RENDER     With false, do not run helm or kustomize
#   BERTH_STRICT     With true, fail the job if anything could not be checked
#   BERTH_POLICY, BERTH_BASELINE, BERTH_CLUSTER, BERTH_NAMESPACE, BERTH_FAIL_ON, BERTH_CACHE_DIR
#                    The flags of those names

berth:
  image: alpine:3.22
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - if command -v apk > /dev/null; then apk add --no-cache bash git helm kustomize python3; fi
    # Without -I, Python would import a venv.py that the merge request holds.
    - |
      if ! command -v berth > /dev/null; then
        venv=$(mktemp -d)
        python3 -I -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -- "${BERTH_SOURCE:?set it to where pip gets berth}"
        export PATH="$venv/bin:$PATH"
      fi
  script:
    # The runner may have chosen sh, which has no arrays. The braces keep a program from reading the script as its input.
    - |
      bash -eo pipefail <<'SCRIPT'
      {
      input=(${BERTH_POLICY:+"--policy=$BERTH_POLICY"} ${BERTH_NAMESPACE:+"--namespace=$BERTH_NAMESPACE"})
      input+=(${BERTH_CACHE_DIR:+"--cache-dir=$BERTH_CACHE_DIR"})
      while read -r pattern; do input+=(${pattern:+"--exclude=$pattern"}); done <<< "$BERTH_EXCLUDE"
      shopt -s globstar
      while read -r pattern; do
        # With no IFS a pattern is matched and not split. One that matches nothing stays, and berth reports it.
        if [ -e "$pattern" ]; then paths=("$pattern"); else IFS=; paths=($pattern); unset IFS; fi
        input+=("${paths[@]/#-/./-}")
      done <<< "${BERTH_PATHS:-.}"

      is_shallow() { [ "$(git rev-parse --is-shallow-repository)" = true ]; }
      fetch() { GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags --no-recurse-submodules "$@"; }
      # Prints the commit at which HEAD parted from a revision, and fetches what the clone lacks for that.
      fork_point() {
        if ! commit=$(git rev-parse --quiet --verify --end-of-options "$1^{commit}"); then
          if is_shallow; then fetch --depth=1 -- origin "${1#origin/}"; else fetch -- origin "${1#origin/}"; fi || return
          commit=$(git rev-parse --verify 'FETCH_HEAD^{commit}') || return
        fi
        if is_shallow && ! git merge-base --is-ancestor "$commit" HEAD; then fetch --unshallow origin "$commit" || return; fi
        git merge-base "$commit" HEAD
      }
      base=
      case "${BERTH_BASE:=auto}" in
        none | false) ;;
        auto)
          # The first is set only where the pipeline runs on the result of the merge.
          wanted=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
          if [ -n "$wanted" ] && ! base=$(fork_point "$wanted"); then
            echo 'The base could not be read, so old findings count too. Set GIT_DEPTH: 0, or BERTH_BASE: none.'
          fi ;;
        *) base=$(fork_point "$BERTH_BASE") || base=$BERTH_BASE ;; # berth says what is wrong with it
      esac
      # berth uses no network, and a partial clone downloads the base's files only when they are read.
      if [ -n "$base" ] && git config remote.origin.promisor > /dev/null; then
        git diff --shortstat --end-of-options "$base" -- > /dev/null || true
      fi

      input=(${base:+"--base=$base"} "${input[@]}")
      # What cannot be fetched is listed by the check.
      if [ "$BERTH_FETCH" = true ]; then berth fetch "${input[@]}" || true; fi
      rm -f berth.md berth-codequality.json
      check=(--report=markdown=berth.md "--fail-on=${BERTH_FAIL_ON:-error}")
      check+=(${BERTH_BASELINE:+"--baseline=$BERTH_BASELINE"} ${BERTH_CLUSTER:+"--cluster=$BERTH_CLUSTER"})
      if [ "$BERTH_RENDER" = false ]; then check+=(--no-render); fi
      if [ "$BERTH_STRICT" = true ]; then check+=(--strict); fi
      if [ "$BERTH_BASE" = auto ] && [ -n "$CI_COMMIT_BRANCH" ] && [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        # GitLab compares a merge request's report with this one, and would call every old finding fixed.
        trap 'echo "[]" > berth-codequality.json' EXIT
      else
        check+=(--report=codequality=berth-codequality.json)
      fi
      berth check "${check[@]}" "${input[@]}"
      } < /dev/null
      SCRIPT
  artifacts:
    when: always
    expose_as: berth
    paths: [berth.md]
    reports:
      codequality: berth-codequality.json
