"""What each layer of an integer network computes, on whole (height, width, channels) arrays."""

import numpy as np


def to_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def convolved(source, zero, channels, kernel, stride, weights, outputs):
    pad = (kernel - stride) // 2
    pixels = source.reshape(len(source), -1, channels).astype(float)
    padded = np.pad(pixels, [(pad, pad), (pad, pad), (0, 0)], constant_values=zero)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (0, 1))
    rows = weights.reshape(outputs, kernel, -1)[..., : kernel * channels]
    filters = rows.reshape(outputs, kernel, kernel, channels).astype(float)
    return np.tensordot(windows[::stride, ::stride], filters, [(3, 4, 2), (1, 2, 3)])


def doubled(values, axis):
    places = (np.arange(2 * values.shape[axis]) / 2 - 0.25).clip(0, values.shape[axis] - 1)
    below, above = (values.take(way(places).astype(int), axis) for way in (np.floor, np.ceil))
    return below + (above - below) * np.expand_dims(places % 1, [1 - axis, 2])


def run(inputs, layers, outputs):
    values, zeros = list(inputs), [0] * len(inputs)
    for operation, source, addend, channels, kernel, stride, weights, factors in layers:
        x, (scale, bias, gain) = values[source], factors
        if operation == "quantize":
            y = to_bytes(x * scale + 128)
        elif operation == "pool":
            y = (x.reshape(len(x) // 2, 2, -1, 2, x.shape[2]).sum((1, 3)) + 2) // 4
        elif operation == "enlarge":
            y = doubled(doubled(x, 0), 1)
        elif operation == "tanh":
            y = np.tanh(x) * scale
        elif operation == "units":
            blocks = [b - b.mean(2, keepdims=True) * bias.any() for b in (x, values[addend])]
            y = np.dstack([b / np.linalg.norm(b, axis=2)[..., None] for b in blocks])
            y = y * scale + bias
        else:
            y = convolved(x, zeros[source], channels, kernel, stride, weights, len(scale))
            y = y * scale + bias + (gain * values[addend] if addend >= 0 else 0)
            y = to_bytes(y) if operation == "rectify" else y
        values.append(y)
        zeros.append({"quantize": 128, "pool": zeros[source]}.get(operation, 0))
    return [values[index] for index in outputs]
