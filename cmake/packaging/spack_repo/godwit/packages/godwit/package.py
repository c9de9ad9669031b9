# mypy: disable-error-code="import-not-found,misc"
"""Spack's recipe for the checkout that holds this file."""

from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    depends_on,
    license,
    resource,
    variant,
    version,
)
from spack_repo.builtin.build_systems.cmake import CMakePackage

# Spack's Open MPI has no developer headers, so the build needs the same version's source.
OPEN_MPI_CHECKSUMS = {
    "5.0.7": "119f2009936a403334d0df3c0d74d5595a32d99497f9b1d41e90019fee2fc2dd",
    "5.0.8": "53131e1a57e7270f645707f8b0b65ba56048f5b5ac3f68faabed3eb0d710e449",
}


class Godwit(CMakePackage):
    """Faster one-sided, point-to-point and partitioned communication for Open MPI 5."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")
    version("main", branch="main")

    variant("ucx", default=True, description="Build osc godwit_ucx")
    variant("verbs", default=True, description="Build btl openib")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("openmpi@" + ",".join(OPEN_MPI_CHECKSUMS))
    depends_on("ucx", when="+ucx")
    depends_on("rdma-core", when="+verbs")

    for release, checksum in OPEN_MPI_CHECKSUMS.items():
        resource(
            name=f"openmpi-{release}",
            url=f"https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-{release}.tar.bz2",
            sha256=checksum,
            placement="openmpi-source",
            when=f"^openmpi@{release}",
        )

    def cmake_args(self) -> list[str]:
        return [
            self.define("BUILD_TESTING", False),
            self.define("MPI_C_COMPILER", self.spec["openmpi"].mpicc),
            self.define("GODWIT_OMPI_SOURCE", "openmpi-source"),
            self.define_from_variant("GODWIT_WITH_UCX", "ucx"),
            self.define_from_variant("GODWIT_WITH_VERBS", "verbs"),
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("MODULEPATH", self.prefix.share.modulefiles)
