"""Reads what `mlx5trace doctor --json` prints."""

import json
from typing import Any


class Checkup:
    def __init__(self, text: str) -> None:
        document = json.loads(text)
        self.checks: list[dict[str, Any]] = document["checks"]
        self.can = {ability for ability, able in document["can"].items() if able}

    def all(self, name: str, subject: str = "") -> list[dict[str, Any]]:
        """The checks with that id, of that device and its ports if one is given."""
        return [check for check in self.checks if check["id"] == name
                and subject in ("", check["subject"], (check["subject"] or "").split("/")[0])]

    def one(self, name: str, subject: str = "") -> dict[str, Any]:
        check, = self.all(name, subject)
        return check
