# shellcheck shell=bash
# Run any command where Open MPI 5 is, on a loopback network: ./dev run bash

main() { on_loopback "${@:-bash}"; }
