"""Importing the packages that only an extra installs."""

import importlib
from typing import Any


def import_extra(package: str, extra: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"this needs {package}, which did not import ({error}). "
            f"Install cvlearnedkp with its '{extra}' extra, or run: pip install {package}"
        ) from error
