#!/busybox sh
# shellcheck shell=sh
# The guest's first process: mounts the host's files and hands over to agent.sh among them.
# The kernel passes on $shared and $agent from its command line.
set -e

for module in /modules/*.ko; do
	/busybox insmod "$module"
done

options=trans=virtio,version=9p2000.L,msize=512000
/busybox mkdir /host
/busybox mount -t 9p -o "$options,ro,cache=loose" host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs devtmpfs /host/dev
/busybox mkdir -p /host/dev/shm
/busybox mount -t tmpfs tmpfs /host/dev/shm
/busybox mount -t 9p -o "$options,cache=mmap" shared "/host${shared:?}"
exec /busybox chroot /host /bin/sh "${agent:?}"
