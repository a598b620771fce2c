#!/bin/sh
# Pack what `make deb` installed under BUILD/deb. Arguments: BUILD, the version, the library's ABI.
set -eu

build=$(cd "$1" && pwd)
version=$2
root=debian/mlx5trace

# dpkg wants a maintainer: whoever builds the package, by git's name for them or else the system's.
maintainer=${DEB_MAINTAINER:-$(git var GIT_AUTHOR_IDENT 2>/dev/null | sed 's/>.*/>/')}
user=$(id -un 2>/dev/null || true)
maintainer=${maintainer:-"$user <$user@$(uname -n)>"}

cd "$build/deb"
umask 022
mkdir -p $root/DEBIAN
binaries=$(find $root/usr/bin $root/usr/lib -type f ! -name '*.pc')
# shellcheck disable=SC2086 # one word a file
strip --strip-unneeded $binaries
find $root/usr/share/man -type f -exec gzip -9n {} +
echo "libmlx5trace $3 mlx5trace (>= $version)" >$root/DEBIAN/shlibs
echo "activate-noawait ldconfig" >$root/DEBIAN/triggers
(cd $root && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)

# dpkg-shlibdeps insists on a source package's control file.
printf 'Source: mlx5trace\n\nPackage: mlx5trace\nArchitecture: any\n' >debian/control
# shellcheck disable=SC2086
depends=$(dpkg-shlibdeps -O --warnings=0 $binaries)

cat >$root/DEBIAN/control <<CONTROL
Package: mlx5trace
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk $root/usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: ibverbs-providers
Section: net
Priority: optional
Description: record, explain and replay the traffic of a ConnectX NIC
 Records the work requests and completions of any verbs program, reads mlx5
 debug logs and RoCE packet captures, explains failures, compares runs and
 replays them. With libmlx5trace and its header.
CONTROL
dpkg-deb --root-owner-group --build $root "$build"
