# shellcheck shell=bash
# Run the formatter and the linters on the files named, or on all. --fix reformats.
: "${source_dir:?}" "${cache:?}"

on_host() { install_peer ruff ruff; } # Debian has no package of it.

project_files() {
  find . \( -name .git -o -name 'build*' -type d \) -prune -o -type f -printf '%P\n'
}

main() {
  local format=(--dry-run --Werror) files
  [ "${1:-}" != --fix ] || { format=(-i) && shift; }
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  cd "$source_dir" || return
  files=$(if [ $# -gt 0 ]; then printf '%s\n' "$@"; else project_files; fi)
  say "clang-format"
  { grep -E '\.[ch](pp)?$' <<<"$files" || :; } | xargs -r clang-format "${format[@]}"
  [ "${format[0]}" != -i ] || return 0
  say "shellcheck"
  { xargs grep -lE '^(#!.*sh$|# shellcheck shell)' <<<"$files" || :; } | xargs -r shellcheck --external-sources
  if grep -q '\.py$' <<<"$files"; then
    say "ruff and mypy"
    install_packages mypy python3-mpi4py
    grep '\.py$' <<<"$files" | xargs mypy --strict --cache-dir="$cache/mypy"
    [ ! -d "$cache/peers/ruff" ] || grep '\.py$' <<<"$files" | xargs "$cache/peers/ruff/bin/ruff" check --no-cache
  fi
  say "clang-tidy"
  # From version 22 on it skips system headers, and so takes a third of the time.
  local tidy=clang-tidy-22
  install_packages $tidy || install_packages clang-tidy
  command -v $tidy >/dev/null || tidy=clang-tidy
  configure lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON # They would hide a missing #include.
  { grep -E '\.c(pp)?$' <<<"$files" || :; } |
    xargs -r -n 4 -P "$(nproc)" $tidy --quiet -p "$(build_dir lint)" 2>&1 |
    { grep -v ' generated\.$' || :; }
}
