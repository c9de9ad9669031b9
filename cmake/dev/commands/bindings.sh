# shellcheck shell=bash
# Time Fortran and mpi4py programs on stock Open MPI and on Godwit.
: "${source_dir:?}"

main() {
  local folder program turn
  folder=$(build_dir product)
  install_packages gfortran python3-mpi4py
  build product -DBUILD_TESTING=OFF >&2
  mpifort -O2 -J"$folder" "$source_dir/bench/bindings.f90" -o "$folder/bindings"
  for turn in 1 2 3; do
    say "turn $turn of 3"
    for program in "$folder/bindings" "$source_dir/bench/bindings.py"; do
      local job=(timeout 300 mpirun -n 2 "$program")
      [[ $program != *.py ]] || job=(timeout 300 mpirun -n 2 /usr/bin/python3 "$program")
      on_loopback "$folder/bin/godwit" exec "${job[@]}" | sed 's/^/godwit /'
      on_loopback env OMPI_MCA_godwit_enable=0 "${job[@]}" | sed 's/^/stock /'
    done
  done | awk '
    !($2 in seen) { seen[$2]; names[++count] = $2 }
    !(($1, $2) in least) || $3 < least[$1, $2] { least[$1, $2] = $3 }
    END {
      printf "%-40s %10s %10s %8s\n", "case", "godwit ns", "stock ns", "ratio"
      for (i = 1; i <= count; i++) {
        name = names[i]
        printf "%-40s %10d %10d %7.2fx\n", name, least["godwit", name], least["stock", name],
          least["stock", name] / least["godwit", name]
      }
    }'
}
