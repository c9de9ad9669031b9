#!/usr/bin/env bash
# One step of ./dev packages, inside a root that is thrown away afterwards. The packages and the demo
# pass between the roots through this script's folder.
set -euo pipefail
shared=$(dirname "$0")
home=/home/user

fail() { echo "FAILED: $*" >&2 && exit 1; }
add_packages() {
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

# Runs shell text as an ordinary user, with only a loopback network.
as_user() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --net --mount sh -c 'mount -t sysfs sysfs /sys && ip link set lo up && exec "$@"' sh \
    runuser -u user -- bash -euc "cd && $*"
}

# demo EXPECTED SHELL_TEXT: the demo checks its own result, and the report shows who carried it.
demo() {
  local output
  output=$(as_user "export OMPI_MCA_godwit_report=1 OMPI_MCA_godwit_report_ranks=1; $2" 2>&1) ||
    fail "$2: $output"
  grep -qE "$1" <<<"$output" || fail "$2 does not print $1: $output"
  echo "passed: $2"
}
job='timeout 300 mpirun --oversubscribe --mca mpi_yield_when_idle 1 -n 2'
on_godwit='^    rma_'

step_clone() {
  add_packages git
  git config --system safe.directory '*'
  as_user "git clone --quiet file://$shared/godwit.git godwit"
  # shellcheck disable=SC2046 # One package a line.
  add_packages $(cat $home/godwit/cmake/debian-packages.txt)
  as_user "cd godwit && cmake -B build --install-prefix $home/opt -DBUILD_TESTING=OFF &&
    cmake --build build -j$(nproc) && cmake --install build &&
    mpicc -O2 docs/examples/demo.c -o ../demo" >/dev/null
  demo "$on_godwit" "opt/bin/godwit exec $job ./demo"
}

step_tests_on() {
  as_user "cd godwit && cmake -B build -DBUILD_TESTING=ON && cmake --build build -j$(nproc) &&
    cmake --install build" >/dev/null
}

step_linked() {
  as_user "mpicc -O2 godwit/docs/examples/demo.c -o linked \
    \$(PKG_CONFIG_PATH=$home/opt/lib/pkgconfig pkg-config --libs godwit)"
  demo "$on_godwit" "$job ./linked"
}

step_package() {
  add_packages dpkg-dev file
  as_user 'cd godwit && cmake -B build && cd build && cpack' >/dev/null
  cp $home/godwit/build/*.{deb,tar.gz} $home/demo "$shared"
}

step_tarball() {
  as_user "tar xf $shared/*.tar.gz && mv godwit-* 'moved here'"
  demo "$on_godwit" "'moved here/bin/godwit' exec $job $shared/demo"
  demo 'mpool godwit +loads' "'moved here/bin/godwit' info"
}

step_module() {
  add_packages environment-modules
  demo "$on_godwit" "set +u; . /usr/share/modules/init/bash; mv 'moved here' module; \
module use module/share/modulefiles; module load godwit; $job $shared/demo"
}

step_deb() {
  local before after
  before=$(as_user "$job $shared/demo" 2>&1 | tr -d '0-9')
  add_packages "$shared"/*.deb
  after=$(as_user "$job $shared/demo" 2>&1 | tr -d '0-9')
  [ "$before" = "$after" ] || fail "a job that does not ask for Godwit now prints: $after"
  demo 'No Godwit component was asked for' "$job $shared/demo"
  demo "$on_godwit" "$job --mca osc godwit_rdma $shared/demo"
  demo "$on_godwit" "godwit exec $job $shared/demo"
  dpkg --remove godwit >/dev/null
  [ -z "$(dpkg-divert --list godwit)" ] || fail "removing the package leaves a diversion"
  grep -q '^mca_base_component_path' /usr/lib/*/pmix2/share/pmix-mca-params.conf ||
    fail "removing the package does not restore PMIx's parameters"
}

step_conda() {
  local use="export PATH=${PEERS:?}/openmpi-5.0.7/bin:\$PATH OMPI_CC=gcc"
  sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/sources.list
  add_packages dpkg-dev
  (cd /tmp && apt-get -qq source --download-only openmpi)
  as_user "$use; cd godwit && cmake -B build-conda --install-prefix $home/conda -DBUILD_TESTING=OFF \
    -DGODWIT_OMPI_SOURCE=$(echo /tmp/openmpi_5.0.7.orig.tar.*) &&
    cmake --build build-conda -j$(nproc) && cmake --install build-conda &&
    mpicc -O2 docs/examples/demo.c -o ../conda/demo" >/dev/null
  demo "$on_godwit" "$use; conda/bin/godwit exec $job conda/demo"
}

id user &>/dev/null || useradd --create-home user
chmod a+x /root # The shared folders may be mounted below it.
"step_$1"
