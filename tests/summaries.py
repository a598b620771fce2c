"""What the tests of summaries share."""

import json
from pathlib import Path
from typing import Any, Iterable

from harness import BUILD, Case


def in_any_order(value: Any) -> Any:
    """Rows of QPs are in order of appearance, which summaries do not keep between processes."""
    if isinstance(value, dict):
        return {key: sorted(map(json.dumps, item)) if key in ("qps", "groups") else item
                for key, item in value.items()}
    return value


def named(result: dict[str, Any]) -> tuple[str, list[tuple[str, int]]]:
    return result["verdict"], [(found["kind"], found["rank"]) for found in result["findings"]]


class SummaryCase(Case):
    def model(self, name: str, *arguments: str) -> Path:
        """The trace of a modelled job, in which each rank has a host of its own."""
        with (self.tmp / name).open("wb") as file:
            self.finish(self.spawn(BUILD / "tests/tools/model_job", *arguments, stdout=file))
        return self.tmp / name

    def summarize_apart(self, trace: Any, ranks: Iterable[Any], folder: str = "sums") -> None:
        """Each choice of ranks alone, as on a node of its own."""
        for chosen in ranks:
            self.mt("summarize", trace, "--rank", chosen, "-o", f"{folder}/%r.mlx5t", "--force")

    def assert_same_stats(self, ours: list[Any], theirs: list[Any]) -> None:
        self.assertEqual(in_any_order(self.json("stats", *ours)),
                         in_any_order(self.json("stats", *theirs)))
