"""The device to train on: its memory, its random numbers and its fastest safe precision."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.errors import PleuraError


def pick_device(wanted: str = "auto", local_rank: int = 0) -> torch.device:
    """Each process on a machine takes a GPU of its own, unless `wanted` numbers one."""
    if wanted == "auto":
        wanted = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    if wanted == "cuda" and torch.cuda.is_available():
        wanted = f"cuda:{local_rank % torch.cuda.device_count()}"  # SLURM may show each process only its own
    try:
        device = torch.zeros(1, device=wanted).device
    except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for the device
        raise PleuraError(f"device={wanted} cannot be used: {str(error).splitlines()[0]}") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    return device


def spare_bytes(device: torch.device) -> int:
    """How much data may be kept on the device. On the CPU, the system's file cache does that."""
    return torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else 0


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has a class for it; its driver and MPS just say so."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def send(values: torch.Tensor | NDArray[Any], device: torch.device) -> torch.Tensor:
    """To the device, without waiting for the work that is queued there."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def seed_from(keys: tuple[int, ...], device: torch.device) -> None:
    """Make the random numbers that follow depend on these keys alone."""
    seed = int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)


def computes_bfloat16(device: torch.device) -> bool:
    """Natively: emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=computes_bfloat16(device))


def fastest_layout(device: torch.device) -> torch.memory_format:
    return torch.contiguous_format if device.type == "mps" else torch.channels_last
