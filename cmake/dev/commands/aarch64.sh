# shellcheck shell=bash
# Cross-compile the core for AArch64, and run the unit tests under qemu-user. Arguments go to ctest.
: "${source_dir:?}" "${cache:?}"

# Only unpacks the packages, so no arm64 program has to run.
make_sysroot() {
  say "unpacking Debian's arm64 libraries in $1"
  as_root rm -rf "$1.partial"
  as_root mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include="libc6-dev,$(grep -e '-dev$' "$source_dir/cmake/debian-packages.txt" | paste -sd,)" trixie "$1.partial"
  as_root ln -sfn usr/lib "$1.partial/lib"
  as_root mv "$1.partial" "$1"
}

main() {
  local sysroot=$cache/debian-13-arm64
  install_packages g++-aarch64-linux-gnu qemu-user mmdebstrap
  [ -d "$sysroot" ] || make_sysroot "$sysroot"
  build_targets=unit_tests build aarch64 --toolchain "$source_dir/cmake/aarch64/toolchain.cmake" \
    -DCMAKE_SYSROOT="$sysroot" -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  # qemu-user ignores MADV_REMOVE.
  GTEST_FILTER='-*ReturnsFreedPages:*ZeroedMemory*' \
    ctest --test-dir "$(build_dir aarch64)" --output-on-failure --no-tests=error -L '^unit$' "$@"
}
