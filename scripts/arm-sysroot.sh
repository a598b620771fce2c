#!/bin/sh
# Unpack Debian's arm64 libraries into the given folder, for the cross-build.
# apt works on lists of its own there, so this needs no root and changes no installed package.
set -eu

mkdir -p "$1/apt/lists/partial" "$1/apt/debs"
root=$(cd "$1" && pwd)
: >"$root/apt/status"

arm_apt() {
	apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
		-o Dir::State::Lists="$root/apt/lists" -o Dir::State::Status="$root/apt/status" \
		-o Dir::Cache="$root/apt" -o APT::Sandbox::User="$(id -un)" "$@"
}

cd "$root/apt/debs"
arm_apt -o Acquire::Languages=none update
arm_apt download libzstd1 libzstd-dev libcmocka0 libcmocka-dev libibverbs1 libibverbs-dev \
	ibverbs-providers libnl-3-200 libnl-3-dev libnl-route-3-200 libnl-route-3-dev
for package in ./*.deb; do
	dpkg-deb -x "$package" "$root"
done
cd "$root"
rm -r apt
