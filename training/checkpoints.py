"""Saving a run's state, so that the same command resumes it."""

import pickle
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import replacing

FORMAT_VERSION = 1


class Checkpoint:
    def __init__(self, path: Path, settings: dict[str, object], owners: Mapping[str, Any]) -> None:
        """If `path` exists, each of `owners` loads its state dictionary from it."""
        self._path, self._settings, self._owners = path, settings, owners
        self.step, earlier = self._resume() if path.exists() else (0, 0.0)
        self._started = time.monotonic() - earlier

    @property
    def seconds(self) -> float:
        """Of the whole run so far."""
        return time.monotonic() - self._started

    def save(self, step: int) -> None:
        state = {
            "format": FORMAT_VERSION,
            "settings": self._settings,
            "step": step,
            "seconds": self.seconds,
            **{name: owner.state_dict() for name, owner in self._owners.items()},
        }
        with replacing(self._path) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def _resume(self) -> tuple[int, float]:
        path = self._path
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            if state["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has checkpoint format {state['format']}; update the checkout"
                )
            changed = [
                k for k, value in self._settings.items() if state["settings"].get(k) != value
            ]
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError, KeyError) as error:
            raise InputError(f"{path} is damaged or is not a checkpoint: {error}") from error
        if changed:
            raise InputError(
                f"{path} belongs to a run with other {' and '.join(changed)}; "
                "repeat its arguments to resume it, or choose another --output"
            )
        for name, owner in self._owners.items():
            owner.load_state_dict(state[name])
        print(f"resuming from step {state['step']}")
        return state["step"], state["seconds"]
