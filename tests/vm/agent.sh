#!/bin/sh
# Runs in the guest: makes two Soft-RoCE devices on a veth pair, then serves the host.
# Each line on the second serial port is "SECONDS FOLDER"; the answer is FOLDER/script's status.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/dev/shm HOME=/dev/shm
ln -s /proc/self/fd /dev/fd
echo guest >/proc/sys/kernel/hostname
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad

# Both addresses are local, so only policy routing makes their packets cross the pair.
# Neighbours are fixed, or a test that drops packets could fail at ARP.
ip -batch - <<'END'
link set lo up
link add v0 address 02:00:00:00:00:01 type veth peer name v1 address 02:00:00:00:00:02
link set v0 up
link set v1 up
address add 192.0.2.1/24 dev v0
address add 192.0.2.2/24 dev v1
neighbor add 192.0.2.2 lladdr 02:00:00:00:00:02 dev v0
neighbor add 192.0.2.1 lladdr 02:00:00:00:00:01 dev v1
rule add preference 100 lookup local
rule delete preference 0
rule add preference 10 iif lo lookup 10
route add 192.0.2.2 dev v0 src 192.0.2.1 table 10
route add 192.0.2.1 dev v1 src 192.0.2.2 table 10
END
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
rdma link add rxe0 type rxe netdev v0
rdma link add rxe1 type rxe netdev v1

exec 3<>/dev/ttyS1
stty raw -echo <&3
echo ready >&3
while read -r seconds folder <&3; do
	# timeout leads a process group of its own, which is how what a script left behind is ended.
	timeout -s KILL "$seconds" sh "$folder/script" </dev/null >"$folder/out" 2>"$folder/err" 3>&- &
	status=0
	wait $! || status=$?
	kill -KILL -$! 2>/dev/null || true
	echo "$status" >&3
done
