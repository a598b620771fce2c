"""A reader of summaries that takes its grammar from docs/summary-format.md, and shares nothing
with the C code. It checks that each group is used up exactly. Times stay as they are stored."""

import re
import struct
import subprocess
from typing import Any, Iterable, Iterator

from harness import ROOT
from spec_reader import BLOCK_HEADER, BLOCK_MAGIC, FILE_MAGIC, crc32c

END, HEADING, BODY = 2, 5, 6
TOKEN = re.compile(r"if \w+\(|[\w<]*\w\*\(|\?\(|\w+=|<[\w ]+>|\w+(?::.)?|[\[\]{})]")
OPENERS = ("(", "[", "{")


def parse(tokens: Iterator[str]) -> list:
    """Items, with an opening token and what it encloses as a pair."""
    items: list = []
    for token in tokens:
        if token in ")]}":
            break
        items.append((token, parse(tokens)) if token.endswith(OPENERS) else token)
    return items


def grammar() -> dict[str, list]:
    page = (ROOT / "docs/summary-format.md").read_text("utf-8")
    text = "".join(re.findall(r"```\n(.*?)```", page, re.DOTALL))
    text = re.sub(r"(\w)=(\d)", r"\1= \2", re.sub(r"<=(\d)", r"<\1", text))
    return {name: parse(iter(TOKEN.findall(items)))
            for name, items in re.findall(r"^(\w+) += (.*(?:\n .*)*)", text, re.MULTILINE)}


class Reader:
    def __init__(self, data: bytes, part: dict[str, Any]) -> None:
        self.data, self.at, self.end = data, 0, len(data)
        self.part = part
        self.rules = grammar()
        self.origin = 0  # within the stats of one origin, its place

    def number(self) -> int:
        value = shift = 0
        while self.at < self.end:
            self.at += 1
            value |= (self.data[self.at - 1] & 0x7f) << shift
            if self.data[self.at - 1] < 0x80:
                break
            shift += 7
        return value

    def buckets(self, hist: dict[str, Any]) -> dict[int, int]:
        shift = max(hist["min"].bit_length() - 8, 0)
        bucket, counts = (128 * shift + (hist["min"] >> shift)) >> hist["coarse"], {}
        while sum(counts.values()) < hist["count"]:
            counts[bucket] = self.number()
            bucket += 1 if counts[bucket] else self.number()
        return counts

    def repeats(self, name: str, into: dict[str, Any]) -> int:
        queues = self.part.get("queues", [])
        if name in ("queues", "connections"):
            places = [queue["origin"] for queue in queues] if name == "queues" else [
                queues[each["queue"] - 1]["origin"] for each in self.part["connections"]]
            return sum(self.origin in (0, place) for place in places)
        if name == "origins":
            return len(self.part["origins"])
        return min(int(term) if term.isdigit() else into[term] for term in name.split("<"))

    def enclosed(self, opener: str, items: list, into: dict[str, Any]) -> Any:
        """Returns a list, or None if the items went straight into the caller's."""
        if opener == "{":
            size, outer = self.number(), self.end
            self.end = self.at + size
            self.read(items, into)
            assert self.at == self.end <= outer
            self.end = outer
        elif opener == "?(" or opener.startswith("if "):
            if self.number() if opener == "?(" else into[opener[3:-1]]:
                self.read(items, into)
        else:
            count = self.number() if opener == "[" else self.repeats(opener[:-2], into)
            scope = {"has_depth": into.get("has_depth")}
            return [self.read(items, dict(scope)) for _ in range(count)]
        return None

    def read(self, items: list, into: dict[str, Any]) -> dict[str, Any]:
        label = None
        for item in items:
            if isinstance(item, tuple):
                into[label] = self.enclosed(*item, into)
            elif item.endswith("="):
                label = item[:-1]
                continue
            elif item.startswith("<"):
                bits = self.number()
                into.update({name: bits >> i & 1 for i, name in enumerate(item[1:-1].split())})
            elif item == "Buckets":
                into["buckets"] = self.buckets(into)
            elif item == "Stats":
                into["stats"] = []
                for self.origin in range(1, len(self.part["origins"]) + 1):
                    into["stats"].append(self.read(self.rules[item][0][1], {}))
                self.origin = 0
            elif item in self.rules:
                self.read(self.rules[item], into.setdefault(label, {}) if label else into)
            elif item.endswith(":x"):
                size = self.number()
                self.at += size
                into[item[:-2]] = self.data[self.at - size:self.at].decode()
            else:
                into[item.split(":")[0]] = self.number()
            label = None
        return into


def raw_parts(data: bytes) -> list[tuple[bytes, bytes]]:
    """The heading and the body of each part."""
    assert data.startswith(FILE_MAGIC)
    parts, at = [], 16
    while at < len(data):
        _, _, kind, _, _, _, size, checksum, _ = BLOCK_HEADER.unpack_from(data, at)
        at += BLOCK_HEADER.size + size
        if kind in (HEADING, BODY):
            assert crc32c(data[at - size:at]) == checksum
            raw = subprocess.run(["zstd", "-dc"], input=data[at - size:at], check=True,
                                 stdout=subprocess.PIPE).stdout
            parts.append((raw, b"") if kind == HEADING else (parts[-1][0], parts.pop()[1] + raw))
    return parts


def parts(data: bytes) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each heading and body, by the members' names. A later member replaces one of its name."""
    for raw_heading, raw_body in raw_parts(data):
        reader = Reader(raw_heading, {})
        heading = reader.read(reader.rules["Heading"], {})
        assert (reader.at, heading["body_bytes"]) == (len(raw_heading), len(raw_body))
        body = {"origins": heading["origins"]}
        reader = Reader(raw_body, body)
        reader.read(reader.rules["Body"], body)
        assert reader.at == len(raw_body)
        yield heading, body


def block(kind: int, raw: bytes) -> bytes:
    """With its zstd frame stored, not compressed."""
    stored = (b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(raw)) +
              (len(raw) << 3 | 1).to_bytes(3, "little") + raw) if raw else b""
    header = BLOCK_HEADER.pack(BLOCK_MAGIC, 1, kind, 0, 0, len(raw), len(stored), crc32c(stored), 0)
    return header[:-4] + struct.pack("<I", crc32c(header[:-4])) + stored


def pack(raws: Iterable[tuple[bytes, bytes]]) -> bytes:
    """The reverse of raw_parts(), for parts of under 128 KiB."""
    start = FILE_MAGIC + struct.pack("<I", 1)
    return start + struct.pack("<I", crc32c(start)) + b"".join(
        block(HEADING, heading) + block(BODY, body) for heading, body in raws) + block(END, b"")
