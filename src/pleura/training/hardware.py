"""The device to train on, and its fastest safe precision."""

import torch

from pleura.errors import PleuraError


def pick_device(wanted: str = "auto") -> torch.device:
    if wanted == "auto":
        wanted = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        return torch.zeros(1, device=wanted).device
    except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for the device
        raise PleuraError(f"device={wanted} cannot be used: {str(error).splitlines()[0]}") from error


def computes_bfloat16(device: torch.device) -> bool:
    """Natively: emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=computes_bfloat16(device))


def fastest_layout(device: torch.device) -> torch.memory_format:
    return torch.contiguous_format if device.type == "mps" else torch.channels_last
