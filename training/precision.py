"""Lower precision for matrix products, where the hardware makes it faster."""

import torch


def fast_products(device: torch.device, wanted: bool = True) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native and wanted)
