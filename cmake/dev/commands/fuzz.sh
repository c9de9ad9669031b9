# shellcheck shell=bash
# Fuzz the parsers of settings and receive queues with libFuzzer, for SECONDS (60).
: "${source_dir:?}"

main() {
  local folder
  folder=$(build_dir fuzz)/tests/fuzz
  install_packages clang libclang-rt-dev
  build_targets=parser_fuzzer build fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None
  mkdir -p "$folder/corpus"
  split --lines=1 "$source_dir/tests/fuzz/seeds.txt" "$folder/corpus/seed-"
  "$folder/parser_fuzzer" -max_total_time="${1:-60}" -max_len=200 -verbosity=0 -print_final_stats=1 \
    -artifact_prefix="$folder/" "$folder/corpus"
}
