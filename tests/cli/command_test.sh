#!/usr/bin/env bash
# The godwit command, as people type it.
# shellcheck source=tests/cli/harness.sh
. "$(dirname "$0")/harness.sh"
plugins=${BUILD:?}/lib/godwit

copy_installation() { mkdir -p "$1" && cp -a "$BUILD"/{bin,lib,libexec} "$1"; }

test_exec_passes_everything_through() {
  succeeds godwit exec printf '[%s]' --help '' 'two words' '*' -- "it's"
  says_only "[--help][][two words][*][--][it's]"
  succeeds godwit exec -- echo --version-like
  says_only --version-like
  run godwit exec sh -c 'exit 42' && ends_with 42
  run godwit exec no-such-program && ends_with 127 && says 'cannot run no-such-program'
  run godwit exec "$HOME" && ends_with 126
  run godwit exec
  [ "$status" != 0 ] || fail 'exec ran nothing, and succeeded'
  run godwit exce true
  [ "$status" != 0 ] || fail 'a misspelt subcommand succeeded'
}

test_env_keeps_the_users_settings() {
  succeeds godwit exec printenv OMPI_MCA_mca_base_component_path OMPI_MCA_godwit_enable
  says_only "$plugins:SYSTEM_DEFAULT:USER_DEFAULT"$'\n'1
  succeeds env OMPI_MCA_mca_base_component_path=/mine OMPI_MCA_godwit_enable=0 \
    godwit exec godwit exec printenv OMPI_MCA_mca_base_component_path OMPI_MCA_godwit_enable
  says_only "$plugins:/mine"$'\n'0

  local file
  for file in 'godwit_enable=0\nmca_base_component_path=/mine' \
    '# godwit_enable = 1\r\n\t godwit_enable\t= 0 \r\n\r\nmca_base_component_path = "/mine"\r\n' \
    '--mca godwit_enable 0\n-mca  mca_base_component_path /mine\n'; do
    printf '%b' "$file" >.openmpi/mca-params.conf
    succeeds godwit env
    says "'$plugins:/mine'" && omits godwit_enable
  done
}

test_odd_folder_names() {
  local folder="$HOME/it's a \"\$(new)\" földer"
  copy_installation "$folder"
  ln -s "$folder/bin/godwit" linked
  # shellcheck disable=SC2016 # The inner shell expands it.
  succeeds sh -c 'eval "$(./linked env)" && printenv OMPI_MCA_mca_base_component_path'
  says_only "$folder/lib/godwit:SYSTEM_DEFAULT:USER_DEFAULT"
  succeeds ./linked exec ompi_info
  says 'MCA mpool: godwit'

  mv "$folder" a:b
  run a:b/bin/godwit exec true && ends_with 1 && says "without ':'"
}

test_info() {
  succeeds godwit info
  says 'loads: shareable MPI_Alloc_mem' && says 'cross-process copies' && says godwit_patience
  succeeds env OMPI_MCA_godwit_patience=50 godwit info --json
  holds '[.components[] | select(.status != "loads" and .status != "not built")] == []'
  holds '.selected == {pml: "godwit_cm", part: "godwit_persist"}'
  holds '.parameters[] | select(.name == "godwit_patience") | .value == "50" and .source == "environment"'
  holds 'all(.parameters[]; .help != "")'
}

test_info_gives_remedies() {
  printf 'pml = ob1\ngodwit_reprot = 1\n' >.openmpi/mca-params.conf
  mkdir other
  printf '#!/bin/sh\necho "mpirun (Open MPI) 4.1.4"\n' >other/mpirun
  chmod +x other/mpirun
  PATH=$HOME/other:$PATH succeeds prlimit --nofile=500 godwit info --json
  holds '.limits.descriptors == 500 and .selected.pml == "ob1"'
  holds '.components[] | select(.name == "godwit_cm") | .status == "excluded"'
  holds '[.problems[].problem] | any(test("godwit_reprot")) and any(test("another MPI.*4.1.4"))'
  holds '[.problems[].remedy] | any(test("ulimit -n")) and all(. != "")'
}

test_info_on_a_damaged_installation() {
  copy_installation copy
  echo damaged >copy/lib/godwit/mca_mpool_godwit.so
  rm -f copy/lib/godwit/mca_osc_godwit_ucx.so
  cat >copy/libexec/godwit/godwit-verbs-probe <<'END'
#!/bin/sh
echo '{"devices": [{"name": "mlx5_0", "xrc": true, "atomics": "hca",
  "ports": [{"number": 1, "state": "down", "link_layer": "InfiniBand"}]}]}'
END
  chmod +x copy/libexec/godwit/godwit-verbs-probe
  run prlimit --memlock=65536 copy/bin/godwit info && ends_with 1
  says 'mpool godwit does not load' && says 'not built: it needs the development files of UCX'
  says 'XRC, atomics: hca' && says 'No port of mlx5_0 is active' && says 'ulimit -l unlimited'
  rm -r copy/libexec
  run copy/bin/godwit info && ends_with 1 && says 'godwit-probe: No such file'
}

run_named_test "$1"
