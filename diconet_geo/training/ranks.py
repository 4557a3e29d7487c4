"""Several training processes, as started by torchrun, kept on identical weights."""

import atexit
import os
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn


def is_shared() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if is_shared() else 0


def join(device: torch.device) -> torch.device:
    """Join torchrun's process group, if there is one, and return this rank's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ or is_shared():
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(_leave)  # a script may train again, and a group cannot be joined twice
    return device


def _leave() -> None:
    if is_shared():
        dist.destroy_process_group()


def wait_for_all() -> None:
    if is_shared():
        dist.barrier()


def share_weights(module: nn.Module) -> None:
    """Give every rank the weights of rank 0."""
    if is_shared():
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, 0)


def average(parameters: Sequence[Tensor], figures: Tensor) -> Tensor:
    """Average the gradients in place, and return the averaged `figures`, in one all-reduce.

    A rank whose trees did not use a parameter adds zeros, so ranks may differ in depth.
    """
    if not is_shared():
        return figures
    grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([figures, *(grad.reshape(-1) for grad in grads)])
    dist.all_reduce(flat)
    figures, *parts = (flat / dist.get_world_size()).split([len(figures), *map(torch.numel, grads)])
    for parameter, part in zip(parameters, parts):
        parameter.grad = part.view_as(parameter).to(parameter.dtype)
    return figures
