"""Checks the tree against docs/architecture.md.

includes FILE...   each folder includes only those that it may use, and analyze/ has no loose file
headers FILE...    prints a C file that includes all those headers, to show that no names collide
"""

import re
import sys
from pathlib import Path

FORMATS = {"base", "hw", "trace"}
READERS = FORMATS | {"decode", "analyze"}
# A folder may use itself and these. The longest prefix of a path decides.
MAY_USE = {
    "base": set(),
    "hw": {"base"},
    "trace": {"base", "hw"},
    "capture": FORMATS,
    "capture/abi": FORMATS,
    "capture/shim": FORMATS | {"capture/abi"},
    "decode": FORMATS,
    "analyze": FORMATS | {"decode"},
    "output": READERS | {"replay"},
    "replay": FORMATS | {"decode", "analyze/waits"},
    "replay/script": FORMATS,
    "replay/plan": FORMATS | {"decode", "analyze/waits", "replay/script"},
    "replay/verbs": FORMATS | {"decode", "replay/script"},
    "replay/run": FORMATS | {"replay/script", "replay/verbs"},
    "replay/peer": FORMATS | {"replay/script", "replay/verbs", "replay/run"},
    "sim": set(),
    "doctor": FORMATS | {"capture", "replay"},
    "include": set(),
    "lib": READERS | {"capture", "output", "mlx5trace.h"},
    "cli": READERS | {"capture", "output", "replay", "doctor"},
}
# Only the shim includes these, since they are built into another library.
PRIVATE = "capture/shim"
UNCHECKED = {"tests", "bench", "samples"}


def is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def faults_of(path: str) -> list[str]:
    folder = max((name for name in MAY_USE if is_in(path, name)), key=len, default=None)
    if folder is None:
        return [f"{path}: its folder is not in {Path(__file__).name}"]
    if Path(path).parent == Path("analyze"):
        return [f"{path}: analyze/ has a folder for each analysis, and no file of its own"]
    return [f"{path}: {folder}/ may not include {name}"
            for name in re.findall(r'^#include "(.*)"', Path(path).read_text("utf-8"), re.MULTILINE)
            if not any(is_in(name, used) for used in MAY_USE[folder] | {folder})
            or is_in(name, PRIVATE) and folder != PRIVATE]


def main(command: str, *files: str) -> int:
    paths = sorted(path for path in files if path.split("/")[0] not in UNCHECKED)
    if command == "headers":
        print("\n".join(f'#include "{path}"' for path in paths))
        return 0
    faults = [fault for path in paths for fault in faults_of(path)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
