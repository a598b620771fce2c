#!/bin/sh
# Install the packages that the given make goals need. With no goal: those of demo and test.
set -eu

packages="gcc libc6-dev make pkg-config libibverbs-dev ibverbs-providers libzstd-dev libpcap-dev
	libdw-dev"
[ $# -gt 0 ] || set -- test
for goal in "$@"; do
	case $goal in
	demo) more="perftest" ;;
	test | test-asan | test-tsan | test-gpu | test-hw | test-hw-sim)
		more="perftest ibverbs-utils libcmocka-dev python3 zstd openmpi-bin" ;;
	bench) more="perftest ibverbs-utils libcmocka-dev python3 zstd openmpi-bin libucx-dev" ;;
	test-apps) more="perftest rdmacm-utils python3 iproute2 ucx-utils libucx-dev openmpi-bin
		rdma-core python3-pyverbs python3-scapy
		libopenmpi-dev g++ libgloo-dev libfabric-bin fio librdmacm-dev" ;;
	test-vm) more="perftest ibverbs-utils rdmacm-utils python3 qemu-system-x86 busybox-static
		iproute2 tcpdump tshark" ;;
	test-browser) more="libcmocka-dev python3 chromium fonts-dejavu-core" ;;
	test-install) more="perftest python3 git groff-base dpkg-dev" ;;
	test-clang) more="libcmocka-dev python3 clang" ;;
	test-arm) more="python3 gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" ;;
	test-fuzz) more="python3 zstd clang libclang-rt-dev" ;;
	deb) more="dpkg-dev" ;;
	dist) more="git" ;;
	lint) more="clang-format clang-tidy flake8 shellcheck libcmocka-dev python3 libucx-dev
		libopenmpi-dev librdmacm-dev" ;;
	*) more="" ;;
	esac
	case $goal in
	test*) more="$more python3-pytest python3-pytest-xdist" ;;
	esac
	packages="$packages $more"
done

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian or Ubuntu, so nothing was installed. The packages needed are these,"
	echo "by their Debian names (libpcap and libdw are optional):"
	for package in $packages; do echo "  $package"; done | sort -u
	pkg-config --exists libibverbs libmlx5 libzstd
	exit
fi

# Debian 12 has promtool only in a package that starts a server, so that is unpacked, not installed.
unpack_promtool() {
	case " $* " in *" test-apps "*) ;; *) return 0 ;; esac
	tools="${BUILD:-build}/tools"
	! command -v promtool >/dev/null && [ ! -x "$tools/promtool" ] || return 0
	mkdir -p "$tools"
	(cd "$tools" && apt-get download -qq prometheus &&
		dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool &&
		rm prometheus_*.deb) || echo "Could not get promtool, so its test will be skipped." >&2
}

missing=""
for package in $packages; do
	dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
		missing="$missing $package"
done
if [ -z "$missing" ]; then
	unpack_promtool "$@"
	exit
fi

sudo=""
if [ "$(id -u)" -ne 0 ]; then
	if ! command -v sudo >/dev/null; then
		echo "There is no sudo. As root, run: apt-get install$missing" >&2
		exit 1
	fi
	sudo=sudo
fi
echo "Installing:$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086 # one word a package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
unpack_promtool "$@"
