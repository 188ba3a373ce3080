"""Learned local features: match photos, stitch panoramas and prepare reconstructions."""

import argparse
import re
import sys

import cv2

from . import __version__
from .commands import colmap, extract, info, match, parts, stitch

COMMANDS = {
    "match": match,
    "stitch": stitch,
    "extract": extract,
    "colmap": colmap,
    "parts": parts,
    "info": info,
}


def main(argv: list[str] | None = None) -> int:
    """Exit status: 0 on success, 1 if the images do not match or stitch, 2 on any error."""
    parser = argparse.ArgumentParser("cvlearnedkp", description=__doc__)
    parser.add_argument("--version", action="version", version=f"cvlearnedkp {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    arguments = parser.parse_args(argv)
    try:
        return COMMANDS[arguments.command].run(arguments)
    except (cv2.error, ImportError, OSError, MemoryError) as error:
        cause = re.sub(r"^\[Errno \d+\] ", "", str(error).strip()) or "out of memory"
        print(f"cvlearnedkp: error: {cause}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cvlearnedkp: interrupted", file=sys.stderr)
        return 130
