# shellcheck shell=bash
# Build, then run a distributed hash table on stock Open MPI and on Godwit, and print both times.
: "${source_dir:?}"

main() {
  local folder job stock godwit
  folder=$(build_dir product)
  say "building Godwit in $folder"
  build product -DBUILD_TESTING=OFF >&2
  mpicc -O2 "$source_dir/docs/examples/demo.c" -o "$folder/demo"
  job=(timeout 300 mpirun --oversubscribe -n 2 "$folder/demo")
  say "running docs/examples/demo.c on two ranks"
  stock=$(on_loopback env OMPI_MCA_godwit_enable=0 "${job[@]}") || die "stock Open MPI fails: $stock"
  echo "Stock Open MPI: $stock"
  godwit=$(on_loopback "$folder/bin/godwit" exec "${job[@]}") || die "Godwit fails: $godwit"
  echo "Godwit:         $godwit"
  awk -v stock="${stock%% *}" -v godwit="${godwit%% *}" \
    'BEGIN { printf "Godwit is %.1f times as fast.\n", stock / godwit }'
}
