"""Scripts that make traffic between the guest's two devices, and record it."""

from collections import Counter
from typing import Any

from guest import ADDRESSES, GID_INDEX, command
from harness import PROGRAMS

SERVER, CLIENT = ADDRESSES["rxe0"], ADDRESSES["rxe1"]


def recorded(trace: str, *argv: Any) -> str:
    return command("mlx5trace", "record", "-o", trace, "--", *argv)


def pair(server: list[Any], listening: str, client: list[Any]) -> str:
    """Both ends, recorded as server.mlx5t and client.mlx5t."""
    return "\n".join([recorded("server.mlx5t", *server) + " & server=$!", listening,
                      recorded("client.mlx5t", *client), "wait $server"])


def perftest(program: str, *args: Any) -> str:
    argv = [program, "-F", "-x", GID_INDEX, *args, "-d"]
    return pair([*argv, "rxe0"], "await_port 18515", [*argv, "rxe1", SERVER])


def pingpong(program: str, *args: Any) -> str:
    argv = [program, "-g", GID_INDEX, *args, "-d"]
    return pair([*argv, "rxe0"], "await_port 18515", [*argv, "rxe1", SERVER])


def rping(count: int, size_bytes: int) -> str:
    argv = ["rping", "-a", SERVER, "-C", count, "-S", size_bytes, "-V"]
    return pair([*argv, "-s"], "await_rdma_listener", [*argv, "-c", "-I", CLIENT])


def scenario(*cases: str) -> str:
    """Cases of tests/programs/wire_traffic.c, recorded as run.mlx5t."""
    return "FX_DEVICE=rxe1 FX_PEER=rxe0 " + recorded("run.mlx5t", PROGRAMS / "wire_traffic", *cases)


def captured(script: str, options: str = "") -> str:
    return f"start_capture run.pcap {options}\n{script}\nstop_capture"


def sends(rows: list[dict[str, str]]) -> Counter:
    """How many requests there are of each opcode and length, receives aside."""
    return Counter((row["opcode"], int(row["length"])) for row in rows if row["opcode"] != "RECV")
