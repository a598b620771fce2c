"""Traces of a ring whose times follow from its settings; see tests/tools/ring_trace.c."""

from harness import BUILD, Case


def ring(case: Case, name: str, **settings: int) -> str:
    """By default, 8 ranks send 500,000 bytes at 100 Gb/s, which takes 40 us, in 100 steps."""
    with (case.tmp / name).open("wb") as out:
        case.finish(case.spawn(BUILD / "tests/tools/ring_trace",
                               *(f"{key}={value}" for key, value in settings.items()), stdout=out))
    return name
