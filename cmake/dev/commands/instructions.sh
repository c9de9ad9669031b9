# shellcheck shell=bash
# Count instructions over Soft-RoCE: bare verbs, stock Open MPI and Godwit. A REGEX selects some.
: "${source_dir:?}" "${cache:?}"

main() {
  local folder
  folder=$(build_dir test)
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  prepare_guest
  build_targets='product mpi_instructions verbs_instructions' build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON >&2
  cd "$folder/tests/guest" || return
  {
    echo library case instructions user_space yields
    RXE_QEMU='-icount shift=0,sleep=off' RXE_TIMEOUT=1800 \
      "$source_dir/tests/lab/rxe" ./contenders "$folder/bin/godwit" "$@"
  } | while read -r library name all user yields; do
    printf '%-20s %-18s %12s %11s %7s\n' "$library" "$name" "$all" "$user" "$yields"
  done
}
