"""A recipe for Spack 1. Copy it to packages/hangtrap/ in a repository of your site."""

import os

from spack.package import EnvironmentModifications, depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Hangtrap(MakefilePackage):  # type: ignore[misc]
    """Says why an MPI or CUDA job hangs or crashes: the rank, the source line and the cause."""

    # The tarball of `make dist`, in the directory where Spack runs. It is your own, so it has no checksum.
    url = f"file://{os.getcwd()}/hangtrap-0.1.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")
    version("0.1.0")
    variant("preload", default=False, description="Watch every job started while the package is loaded")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("elfutils")
    depends_on("jansson")
    depends_on("zlib-api")
    # The library loads it with dlopen, through the run path that a link dependency gives.
    depends_on("libunwind")

    @property
    def build_targets(self) -> list[str]:
        return [f"prefix={self.prefix}"]

    @property
    def install_targets(self) -> list[str]:
        return ["install", *self.build_targets]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+preload"):
            env.append_path("LD_PRELOAD", self.prefix.lib.join("libhangtrap.so"))
