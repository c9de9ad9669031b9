# shellcheck shell=bash
# Run clang-format, clang-tidy and shellcheck on the files named, or on all. --fix reformats.
: "${source_dir:?}"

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
  say "clang-tidy"
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  { grep -E '\.c(pp)?$' <<<"$files" || :; } |
    xargs -r -n 4 -P "$(nproc)" clang-tidy --quiet -p "$(build_dir test)" \
      --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument 2>&1 |
    { grep -v ' generated\.$' || :; }
}
