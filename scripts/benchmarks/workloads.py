"""Real projects to build, from Debian's source packages."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.classroom import BASE, TREES, UID, Pc, sh
from benchmarks.tools import MESH, Setup

COMMON_SCRIPT = Path(__file__).parents[1] / "common.sh"


@dataclass(frozen=True)
class Workload:
    name: str
    package: str
    configure: str
    build: str  # a shell command with {launcher} and {jobs}
    outputs: tuple[str, ...] = ("**/*.o",)  # what must equal the plain build's

    @property
    def tree(self) -> Path:
        return TREES / self.name

    def prepare(self) -> None:
        """Download and configure once; afterwards restore the unbuilt tree."""
        pristine = BASE / "pristine" / f"{self.name}.tar"
        if not pristine.exists():
            sh(f"""set -e; rm -rf {self.tree}; mkdir -p {self.tree} {pristine.parent}; cd {self.tree}
                {self.unpack_command()}
                ({self.configure}) >/dev/null
                chown -R {UID}:{UID} .; tar --format=posix -cf {pristine} .""")
        sh(f"rm -rf {self.tree}; mkdir -p {self.tree}; tar -xf {pristine} -C {self.tree}")

    def unpack_command(self) -> str:
        return f"tar -xf {source_file(self.package)} --strip-components=1"

    def build_command(self, pc: Pc, setup: Setup, env: str) -> str:
        return f"{env} {setup.prefix} {self.build.format(launcher=setup.launcher, jobs=setup.jobs)}"

    def objects(self) -> dict[str, str]:
        return {str(path): hashlib.sha256(path.read_bytes()).hexdigest()
                for pattern in self.outputs for path in self.tree.glob(pattern)}


@dataclass(frozen=True)
class ContainerWorkload(Workload):
    """A Debian package, built by rootless podman in a system of its own with no network."""

    needs: str = ""  # packages, with commas between

    @property
    def image(self) -> Path:
        return TREES / f"{self.name}-image"

    def prepare(self) -> None:
        if not (self.image / "src").exists():
            sh(f"""set -e; rm -rf {self.image}
                bash -c '. "$0"; bootstrap_debian {self.image} build-essential,{self.needs}' {COMMON_SCRIPT}
                mkdir {self.image}/src; chown -R {UID}:{UID} {self.image}""")
        super().prepare()

    def unpack_command(self) -> str:
        return f"dpkg-source --no-copy -x {source_file(self.package, 'dsc')} source >/dev/null 2>&1"

    def build_command(self, pc: Pc, setup: Setup, env: str) -> str:
        pc.run("mount -t tmpfs none /sys/fs/cgroup", root=True)  # crun insists on a file system there
        inner = replace(setup, prefix=setup.prefix.replace(str(MESH), "mesh"))
        return (f"XDG_RUNTIME_DIR=$HOME podman --storage-driver vfs --cgroup-manager cgroupfs "
                f"--events-backend none run --rm --network none --cgroups disabled -v $PWD:/src "
                f"-w /src/source {f'$({MESH} container)' if setup.nodes else ''} --rootfs {self.image} "
                f"env {super().build_command(pc, inner, env)}")


def source_file(package: str, suffix: str = "orig.tar.?z") -> Path:
    """Fetch through a private copy of the machine's apt sources, leaving the real ones alone."""
    directory = BASE / "sources"
    pattern = f"{package.split('/')[0]}_*.{suffix}"
    if not any(directory.glob(pattern)):
        private = (f"-qq -o Dir::Etc::SourceParts={directory}/parts -o Dir::State::Lists={directory}/lists "
                   "-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root")
        sh(f"""set -e; mkdir -p {directory}/parts {directory}/lists/partial; cd {directory}
            if [ -e /etc/apt/sources.list ]; then
                sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >parts/src.list
            fi
            sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >parts/src.sources ||
                test -s parts/src.list
            apt-get {private} update; apt-get {private} source --download-only {package}""")
    return next(directory.glob(pattern))


FFMPEG = "./configure --disable-x86asm --disable-doc --disable-autodetect"
# CMake quotes the launcher, which make is to expand.
UNQUOTE_LAUNCHER = r"""sed -i 's/"\?\\\?\$\+(LAUNCHER)"\?/$(LAUNCHER)/' $(find build -name build.make)"""
WORKLOADS = {w.name: w for w in (
    Workload("avutil", "ffmpeg", FFMPEG, "make -j{jobs} CC='{launcher} gcc' libavutil/libavutil.a"),
    Workload("avformat", "ffmpeg", FFMPEG, "make -j{jobs} CC='{launcher} gcc' libavformat/libavformat.a"),
    Workload("findutils", "findutils", "true", "sh -c \"./configure CC='{launcher} gcc' && make -j{jobs}\""),
    Workload("lapack", "lapack", "cp make.inc.example make.inc",
             "make -j{jobs} FC='{launcher} gfortran' lapacklib"),
    Workload("leveldb", "leveldb",
             "cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DLEVELDB_BUILD_TESTS=OFF "
             "-DLEVELDB_BUILD_BENCHMARKS=OFF '-DCMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER)' && "
             + UNQUOTE_LAUNCHER,
             "make -C build -j{jobs} LAUNCHER='{launcher}'"),
    Workload("linux", "linux/bookworm",
             "rm -r drivers/gpu/drm/amd/include arch/*/boot/dts tools/testing tools/perf && make tinyconfig",
             "make -j{jobs} CC='{launcher} gcc' KBUILD_BUILD_TIMESTAMP=@0 KBUILD_BUILD_VERSION=1 vmlinux"),
    Workload("libxml2", "libxml2", "autoreconf -fi 2>&1 && ./configure --without-python",
             "make -j{jobs} CC='{launcher} gcc'"),
    ContainerWorkload("lua", "lua5.4/bookworm", "true", "dpkg-buildpackage -b -uc -J{jobs}",
                      outputs=("*.deb",), needs="debhelper,libreadline-dev,libtool-bin,quilt"),
    Workload("mbedtls", "mbedtls",
             "cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DENABLE_TESTING=OFF -DENABLE_PROGRAMS=OFF "
             "-DUSE_SHARED_MBEDTLS_LIBRARY=ON -DMBEDTLS_FATAL_WARNINGS=OFF "
             "'-DCMAKE_C_COMPILER_LAUNCHER=$(LAUNCHER)' && " + UNQUOTE_LAUNCHER,
             "env LAUNCHER='{launcher}' cmake --build build -j{jobs}"),
)}
