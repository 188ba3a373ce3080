"""Reading an exported model back into the networks that made it, so that training can go on."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cvlearnedkp.errors import InputError
from cvlearnedkp.model_file import GRAPHS, Model

from .network import FeatureNetwork
from .pairs import Pairs
from .recipes.distilled import DistilledRecipe

Norm = nn.BatchNorm1d | nn.BatchNorm2d

# A batch norm hides the size of the weights before it, which sets how far a step turns them. This
# is about the root mean square that a full run leaves in the other layers.
WEIGHT_SIZE = 0.25
CALIBRATION_PAIRS = 32
# Export transposes the weights of a product without a bias, and drops their names.
_PRODUCTS = {
    "orientation": ["outer.weight", "votes"],
    "offsets": ["outer.weight"],
    "descriptor": ["context_far.weight"],
}


def load_weights(network: FeatureNetwork, model: Model) -> None:
    """Make a new network compute what `model` does. It needs `calibrate` before it is trained."""
    try:
        for name in GRAPHS:
            _load(getattr(network, name), name, model.graphs[name])
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError("the model to refine does not have the layers of this --model") from error


@torch.no_grad()
def _load(network: nn.Module, name: str, graph: bytes) -> None:
    stored = {
        each.name.removeprefix(f"{name}."): torch.tensor(onnx.numpy_helper.to_array(each))
        for each in onnx.load_from_string(graph).graph.initializer
    }
    # Each batch norm is folded into the layer before it. Convolutions lose their names in that.
    normed = [
        (f"{path}.0", layers[0], layers[1])
        for path, layers in network.named_modules()
        if isinstance(layers, nn.Sequential) and isinstance(layers[1], Norm)
    ]
    folded = [f"{path}.{part}" for path, *_ in normed for part in ("weight", "bias")]
    unnamed = sorted((k for k in stored if "::" in k), key=lambda k: int(k.rpartition("_")[2]))
    for key, old in zip(_PRODUCTS.get(name, folded), unnamed, strict=True):
        stored[key] = stored[old].T if stored[old].ndim == 2 and key != "votes" else stored[old]
    if "votes" in stored:  # The rest of the matrix repeats them, turned.
        stored["votes"] = stored["votes"][: len(stored["inner.bias"])]
    for path, _, norm in normed:
        weights, norm_path = stored[f"{path}.weight"], f"{path[:-1]}1"
        gain = weights.flatten(1).square().mean(1).sqrt().clamp(min=1e-6) / WEIGHT_SIZE
        stored[f"{path}.weight"] = (weights.transpose(0, -1) / gain).transpose(0, -1)
        stored[f"{norm_path}.weight"] = gain * (1 + norm.eps) ** 0.5
        stored[f"{norm_path}.bias"] = stored[f"{path}.bias"]
        stored[f"{path}.bias"] = torch.zeros_like(gain)
    network.load_state_dict({k: stored[k] for k, _ in network.named_parameters()}, strict=False)


def calibrate(recipe: DistilledRecipe, batches: Iterable[Pairs]) -> None:
    """Set the batch norms' statistics, which changes no output, and the turn to the teacher."""
    moments: dict[Norm, list[Tensor]] = defaultdict(list)

    def record(norm: Norm, inputs: tuple[Tensor]) -> None:
        values = inputs[0].detach().float().transpose(0, 1).flatten(1)
        moments[norm].append(torch.stack([values.mean(1), values.square().mean(1)]))

    norms = [module for module in recipe.eval().modules() if isinstance(module, Norm)]
    hooks = [norm.register_forward_pre_hook(record) for norm in norms]
    # The teacher's loss is linear in the turn, so its gradient poses a Procrustes problem.
    descent = torch.zeros_like(recipe.to_teacher)
    for pairs in batches:
        _, parts = recipe(np.random.default_rng(0), pairs, 1)
        descent -= torch.autograd.grad(parts["teacher"], recipe.to_teacher)[0]
    with torch.no_grad():
        left, _, right = torch.linalg.svd(descent)
        recipe.to_teacher.copy_(left @ right)
        for norm, hook in zip(norms, hooks, strict=True):
            hook.remove()
            mean, square = torch.stack(moments[norm]).mean(0)
            variance, gain = (square - mean**2).clamp(min=0), norm.weight / (1 + norm.eps) ** 0.5
            norm.bias.add_(gain * mean)
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
            norm.running_mean, norm.running_var = mean, variance
