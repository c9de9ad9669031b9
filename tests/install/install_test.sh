#!/usr/bin/env bash
# An installation that was moved after cmake --install. ./dev packages tries the packages.
# shellcheck source=tests/cli/harness.sh
. "$(dirname "$0")/../cli/harness.sh"
: "${BUILD:?}" "${SERVED:?}" "${SOURCE:?}"

install_and_move() {
  cmake --install "$BUILD" --prefix "$HOME/first" >/dev/null
  mv first moved
  # shellcheck disable=SC2016 # A literal $ORIGIN.
  output=$(find moved -type f -exec readelf -d {} + 2>/dev/null || :) && says '$ORIGIN' && omits "$BUILD"
}

test_only_the_users_of_ucx_and_verbs_load_them() {
  install_and_move
  local file
  for file in moved/bin/* moved/lib/*.so.0 moved/lib/libgodwit_core.so moved/lib/godwit/*; do
    output=$(readelf -d "$file")
    [[ $file = *ucx* ]] || omits '[libuc'
    [[ $file = *openib* ]] || { omits '[libibverbs' && omits '[librdmacm'; }
  done
}

test_completion() {
  install_and_move
  # shellcheck source=cmake/packaging/completion.bash
  . moved/share/bash-completion/completions/godwit
  COMP_WORDS=(godwit e) COMP_CWORD=1 && _godwit godwit e
  output=${COMPREPLY[*]} && says_only 'exec env'
  COMP_WORDS=(godwit info --j) COMP_CWORD=2 && _godwit godwit --j
  output=${COMPREPLY[*]} && says_only --json
}

run_named_test "$1"
