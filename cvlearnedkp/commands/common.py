"""Options and messages that the commands share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..collection.extraction import Report
from ..detector import Detector, create_detector
from ..progress import Progress


def add_detector_arguments(parser: argparse.ArgumentParser, nfeatures: int = 2048) -> None:
    add = parser.add_argument_group("detector").add_argument
    add("--nfeatures", type=int, default=nfeatures, help=f"0 for no limit (default: {nfeatures})")
    add("--model", default="fast", help="a shipped model's name, or a path (default: fast)")
    add("--upright", action="store_true", help="for cameras that do not roll: more matches")
    add("--device", default="cpu", help="cpu or cuda (default: cpu)")


def detector_from(arguments: argparse.Namespace) -> Detector:
    return create_detector(
        arguments.nfeatures,
        model=arguments.model,
        upright=arguments.upright,
        device=arguments.device,
    )


def warn(message: str) -> None:
    print(message, file=sys.stderr)


def printable(text: object) -> str:
    """`text` with the bytes of a file name that is not valid Unicode escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    return str(text).encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """On a terminal, one line that is rewritten; elsewhere, up to ten lines a stage."""
    terminal, shown = sys.stderr.isatty(), set()

    def show(stage: str, done: int, total: int) -> None:
        text = f"{stage} {done + 1}/{total}" if total > 1 else stage
        tenth = stage, 10 * done // max(total, 200)
        if terminal:
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        elif tenth not in shown:
            shown.add(tenth)
            warn(text)

    try:
        yield show
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def warn_of_unreadable(report: Report) -> None:
    for reason in report.unreadable.values():
        warn(f"left out: {reason}")
