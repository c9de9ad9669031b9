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

test_linked_with_pkg_config() {
  install_and_move
  # shellcheck disable=SC2046 # Several options.
  mpicc -Wl,--as-needed,--gc-sections "$SOURCE/tests/cli/served.c" -o served \
    $(PKG_CONFIG_PATH=$HOME/moved/lib/pkgconfig pkg-config --libs godwit)
  succeeds mpirun -n 2 ./served && both_ran_on Godwit
  succeeds mpirun -n 2 --mca godwit_enable 0 ./served && both_ran_on 'stock components'
}

test_linked_with_find_package() {
  install_and_move
  succeeds cmake -S "$SOURCE/tests/install/consumer" -B consumer -DCMAKE_PREFIX_PATH="$HOME/moved"
  succeeds cmake --build consumer
  succeeds mpirun -n 2 consumer/served && both_ran_on Godwit
}

test_remote_ranks_find_the_plugins() {
  need ip
  unshare --net --uts true || skip 'this user cannot make namespaces'
  install_and_move
  unset OMPI_MCA_btl_tcp_if_include
  # The way to the other node must pass none of the environment on, as ssh does not.
  mkdir clean
  printf '#!/bin/sh\nexec env -i HOME="%s" PATH="%s" nsenter "$@"\n' "$HOME" "$PATH" >clean/nsenter
  chmod +x clean/nsenter
  PATH=$HOME/clean:$PATH NODES_SLOTS=1 succeeds moved/bin/godwit exec "$SOURCE/tests/lab/nodes" -n 2 "$SERVED"
  says_times 2 'ran on Godwit' && omits 'bad prefix'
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
