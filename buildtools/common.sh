# SPDX-License-Identifier: BSD-3-Clause
# Sourced by the scripts beside it. They run from the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Without dpkg-dev, Meson does not know where Debian keeps libraries.
BUILD_PACKAGES=(g++ meson pkg-config dpkg-dev libdpdk-dev libnuma-dev libssl-dev libfmt-dev
    libjansson-dev libcunit1-dev libbenchmark-dev libfabric-dev libibverbs-dev libopenmpi-dev libpmix-dev
    valgrind python3-dev)
LINT_PACKAGES=(clang-format-19 clang-tidy-22 clang-22 libucx-dev libgrpc-dev flake8 mypy)
MPI_PACKAGES=(openmpi-bin libopenmpi-dev lammps lammps-examples)
GUEST_PACKAGES=(qemu-system-x86 busybox-static kmod cpio iproute2 python3 ibverbs-providers)
FUZZ_PACKAGES=(clang-22 libclang-rt-22-dev llvm-22 xxd)
PYTHON_PACKAGES=(python3-numpy python3-pytest python3-mpi4py mypy)
PIP_PACKAGES=(python3-pip python3-mesonpy patchelf)
TEST_PACKAGES=(ccache gnuplot-nox dpdk dpdk-dev iproute2 nftables strace ethtool libfabric-bin "${MPI_PACKAGES[@]}" hpcc
    netpipe-openmpi "${PYTHON_PACKAGES[@]}" g++-aarch64-linux-gnu "${GUEST_PACKAGES[@]}"
    doxygen abigail-tools cmake git tshark man-db python3-dissononce)

# Without this, ccache passes on every file that has a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros
# So that checkouts share the cache.
export CCACHE_BASEDIR=$PWD

# need_packages NAME...: installs those that are missing. Only that step needs root.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; going on as if these were installed: $*" >&2
        return
    fi
    local name missing=()
    for name in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] ||
            missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
        echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# install_from_conda DIRECTORY FILE PACKAGE...: without micromamba, the tests skip and say so.
install_from_conda() {
    [ ! -e "$1/$2" ] && command -v micromamba >/dev/null || return 0
    micromamba create -q -y --no-pyc -p "$PWD/$1" -c conda-forge "${@:3}" >&2 || rm -rf "$1"
}
# Debian 12 has no nanobind. Without Python, its package lands at the top of the folder.
install_nanobind() {
    [ ! -e build-nanobind ] || return 0
    install_from_conda build-nanobind nanobind --no-deps nanobind=2.12
    [ ! -e build-nanobind ] || touch lib/python/meson.build # So that existing builds look again.
}
# For the release of Python that Meson runs on, and so builds the package for.
install_torch() {
    local release
    release=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
    install_from_conda build-torch bin/torchrun "python=$release" pytorch-cpu=2.13 pytest
}

# configure DIRECTORY [MESON OPTION...]
configure() {
    local directory=$1
    shift
    if [ ! -f "$directory/build.ninja" ]; then
        meson setup "$directory" "$@" >&2
    elif [ "$(cat "$directory/options" 2>/dev/null)" != "$*" ]; then
        meson configure "$directory" "$@" >/dev/null
    fi
    echo "$*" >"$directory/options"
}

# build_release [TARGET...]: in build/
build_release() {
    configure build -Dbuildtype=release
    ninja -C build "$@" >&2
}
