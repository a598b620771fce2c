#!/bin/bash
# Record real perftest traffic on the software device, decode it to CSV, and replay it.
# Usage: demo.sh BUILD
set -euo pipefail

build=$(cd "$1" && pwd)
PATH=$build/bin:$PATH
rm -rf "$build/demo"
mkdir "$build/demo"
cd "$build/demo"
export MLX5TRACE_SIM_FABRIC=$PWD/fabric

heading() { printf '\n== %s\n' "$*"; }
show() { printf '\n$ %s\n' "$*"; }
run() { show "$@" && "$@"; }
in_use() { grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [^ ]+ $2" /proc/net/tcp{,6}; }

if ! command -v ib_send_bw >/dev/null; then
	echo "ib_send_bw is missing: run 'make setup demo', or install perftest." >&2
	exit 2
fi
port=$((20000 + RANDOM % 10000))
while in_use "$port" ""; do port=$((port + 1)); done
perftest=(ib_send_bw -s 65536 -n 2000 -Q 1 -F -p "$port")

heading "Capture: unmodified perftest and libmlx5, on the software device"
show mlx5trace sim --gbps 20 -- "${perftest[@]}" "> server.txt &"
timeout 50 mlx5trace sim --gbps 20 -- "${perftest[@]}" >server.txt 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
until in_use "$port" 0A; do
	kill -0 "$server" 2>/dev/null || { cat server.txt >&2 && exit 1; }
	sleep 0.05
done
run mlx5trace record --sim --gbps 20 -o send.mlx5t -- "${perftest[@]}" 127.0.0.1
wait "$server"
trap - EXIT

heading "Decode: every CQE as CSV, then WQEs joined to their CQEs"
run mlx5trace decode send.mlx5t -o cqes.csv
show "head -4 cqes.csv | cut -d, -f1-10"
head -4 cqes.csv | cut -d, -f1-10
run mlx5trace decode send.mlx5t --records request -o requests.csv
show "head -4 requests.csv | cut -d, -f1-7"
head -4 requests.csv | cut -d, -f1-7

heading "Replay: the same requests at the same times, without perftest"
run mlx5trace replay send.mlx5t --sim --gbps 20

heading "Done. The files are in $1/demo, and the command is $1/bin/mlx5trace."
echo "These timings are the software device's, not a NIC's."
