"""The training loop: seeded steps, progress and resumable checkpoints."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from .checkpoints import Checkpoint
from .optimizer import Optimizer
from .pairs import Pairs, random_pairs
from .recipe import Parts, Recipe
from .sampling import Sampling

CHECKPOINT_STEPS = 500
WARM_UP_STEPS = 100
REPEAT_GAP = 32  # New batches between two uses of one.


@dataclass(frozen=True)
class Schedule:
    model: str  # One of RECIPES.
    steps: int
    pairs: int  # In each step.
    rate: float
    seed: int
    refines: str | None = None  # The identity of the model that the run starts from.
    # Those that the run sets. Never empty, since a checkpoint without the field compares as None.
    weights: dict[str, float] | None = None
    repeats: int | None = None  # Further steps that each batch serves. Never 0, for that reason.

    def batch_at(self, step: int) -> int:
        """A batch returns only after many others, when the network has little memory of it."""
        rounds, place = divmod(step, 1 + (self.repeats or 0))
        return rounds + place * REPEAT_GAP

    def rate_at(self, step: int) -> float:
        return self.rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / self.steps) / 0.8)


class Batches(Dataset[Pairs]):
    """A batch's pairs depend on its number alone, so a resumed run repeats an unbroken one."""

    def __init__(self, photos: list[Path], schedule: Schedule, sampling: Sampling) -> None:
        self._photos, self._schedule, self._sampling = photos, schedule, sampling

    def __getitem__(self, batch: int) -> Pairs:
        rng = np.random.default_rng([self._schedule.seed, batch, 0])
        return random_pairs(rng, self._photos, self._sampling, self._schedule.pairs)


def _use_one_thread(worker: int) -> None:
    cv2.setNumThreads(1)


def _stream(
    batches: Batches, order: list[int], workers: int, device: torch.device
) -> Iterator[Pairs]:
    """The batches of `order`. Each is made once, and stays on the device until its last use."""
    uses, kept = Counter(order), {}
    made = iter(
        DataLoader(
            batches,
            batch_size=None,
            sampler=list(uses),
            num_workers=workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=_use_one_thread,
            # A forked worker would wait for ever on OpenCV's threads, which it does not inherit.
            multiprocessing_context="spawn" if workers else None,
        )
    )
    for batch in order:
        if batch not in kept:
            kept[batch] = next(made).to(device)
        uses[batch] -= 1
        yield kept[batch] if uses[batch] else kept.pop(batch)


def train(
    recipe: Recipe,
    photos: list[Path],
    schedule: Schedule,
    checkpoint: Path,
    workers: int,
    stage_ended: Callable[[str], None],
) -> float:
    """Train to the end of the schedule, from `checkpoint` if it exists. Returns the seconds."""
    optimizer = Optimizer(recipe)
    settings = {**vars(schedule), "photos": [photo.name for photo in photos]}
    saved = Checkpoint(checkpoint, settings, {"recipe": recipe, "optimizer": optimizer})
    done, recent = saved.step, []
    steps = range(done, schedule.steps)
    order, device = list(map(schedule.batch_at, steps)), next(recipe.parameters()).device
    batches = _stream(Batches(photos, schedule, recipe.sampling), order, workers, device)
    progress = tqdm(steps, "training", schedule.steps, initial=done, unit="step", disable=None)
    for step, pairs in zip(progress, batches, strict=True):
        # Batches are small, so the last steps adapt to the fixed statistics that users will get.
        recipe.train(step < 0.9 * schedule.steps)
        rng = np.random.default_rng([schedule.seed, step, 1])
        loss, parts = recipe(rng, pairs, step / schedule.steps)
        loss.backward()
        recipe.symmetry.share_gradients()
        optimizer.step(schedule.rate_at(step))
        recipe.constrain()
        recent.append({name: part.detach() for name, part in parts.items()})
        for stage, end in recipe.stages.items():
            if step / schedule.steps < end <= (step + 1) / schedule.steps:
                stage_ended(stage)
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
            saved.save(step + 1)
            tqdm.write(f"step {step + 1}/{schedule.steps}: {summary(recent)}")
            recent = []
    return saved.seconds


@torch.no_grad()
def validate(recipe: Recipe, photos: list[Path], steps: int) -> str:
    """The losses on fixed pairs from photos that training has not seen."""
    recipe.eval()
    rng, batches = (
        np.random.default_rng(0),
        Batches(photos, Schedule("", steps, 2, 0, 0), recipe.sampling),
    )
    return summary([recipe(rng, batches[step], 1)[1] for step in range(steps)])


def summary(steps: list[Parts]) -> str:
    values = {name: [step[name] for step in steps if name in step] for name in steps[-1]}
    return ", ".join(f"{name} {torch.stack(each).mean():.3f}" for name, each in values.items())
