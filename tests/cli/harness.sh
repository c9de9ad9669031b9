# shellcheck shell=bash
# For scripts that hold one function, test_NAME, for each test: `SCRIPT NAME` runs that one in an
# empty folder, which is also its home, with none of the caller's MCA settings.
set -euo pipefail

fail() { echo "FAILED: $*" >&2 && exit 1; }
skip() { echo "skipped: $*" && exit 77; }
need() { command -v "$1" >/dev/null || skip "$1 is not installed"; }

# run COMMAND...: keeps its status in $status, and all that it prints in $output.
run() {
  status=0
  output=$(timeout 100 "$@" 2>&1) || status=$?
  printf '$ %s\n%s\n' "$*" "$output"
}
ends_with() { [ "$status" = "$1" ] || fail "status $status, not $1"; }
succeeds() { run "$@" && ends_with 0; }
says() { grep -qF -- "$1" <<<"$output" || fail "nothing says: $1"; }
omits() { ! grep -qF -- "$1" <<<"$output" || fail "something says: $1"; }
says_only() { [ "$output" = "$1" ] || fail "expected only: $1"; }
says_times() { [ "$(grep -cF -- "$2" <<<"$output")" = "$1" ] || fail "not said $1 times: $2"; }
holds() {
  need jq
  jq -e "$1" <<<"$output" >/dev/null || fail "not true: $1"
}

# For served.c on two ranks: both ran on the components named, and nothing else was printed.
both_ran_on() {
  output=$(sort <<<"$output")
  says_only "rank 0 ran on $1"$'\n'"rank 1 ran on $1"
}

run_named_test() {
  unset "${!OMPI_MCA_@}" "${!PMIX_MCA_@}"
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
  export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_tcp_if_include=lo
  export PRTE_MCA_hwloc_default_binding_policy=none
  HOME=$(mktemp -d)
  trap 'rm -rf "$HOME"' EXIT
  mkdir "$HOME/.openmpi"
  cd "$HOME"
  "test_$1"
}
