# shellcheck shell=bash
# Build the product and its tests, with warnings as errors, and print the build folder.
: "${source_dir:?}"

main() {
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  build_dir test
}
