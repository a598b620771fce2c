# shellcheck shell=sh
# What every script in the guest can call. The script's time limit bounds these waits.

# await_port PORT: until a TCP server listens there.
await_port() {
	until grep -qs ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do
		sleep 0.05
	done
}

await_rdma_listener() {
	until rdma resource show cm_id | grep -q LISTEN; do sleep 0.05; done
}

# start_capture FILE [TCPDUMP OPTIONS]: the headers of all RoCE packets on rxe0's link.
start_capture() {
	capture_file=$1
	shift
	rm -f "$TMPDIR/tcpdump.log"
	tcpdump -i v0 -s 160 -B 8192 -n -Z root --immediate-mode --time-stamp-precision nano "$@" \
		-w - udp port 4791 >"$capture_file" 2>"$TMPDIR/tcpdump.log" &
	capture_pid=$!
	until grep -qs listening "$TMPDIR/tcpdump.log"; do sleep 0.05; done
}

stop_capture() {
	# Once it is asleep, tcpdump has taken all that the kernel had for it.
	until grep -q '^State:.S' "/proc/$capture_pid/status" &&
		grep -q poll "/proc/$capture_pid/wchan"; do
		sleep 0.05
	done
	kill "$capture_pid"
	wait "$capture_pid"
	grep -q '^0 packets dropped by kernel' "$TMPDIR/tcpdump.log"
}
