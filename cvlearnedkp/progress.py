"""Telling a caller how far a long task has come."""

from collections.abc import Callable, Iterator, Sequence

# Called with a stage's name, the steps done in it, and its number of steps.
type Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    pass


def reported[Item](items: Sequence[Item], stage: str, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
