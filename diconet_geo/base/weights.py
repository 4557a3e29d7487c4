"""Tensors in safetensors files, with a checksum."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from .files import write_atomically


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(own, {**metadata, "sha256": checksum(own)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            names, metadata = file.keys(), file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged or truncated: {error}") from None
    if "sha256" in metadata and metadata["sha256"] != checksum(tensors):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return tensors, metadata


def restore(module: nn.Module, tensors: Mapping[str, Tensor], source: Path) -> None:
    """Load `tensors` into `module`, or say which one does not fit."""
    expected = module.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        shapes = [
            list(each[name].shape) if name in each else "absent" for each in (tensors, expected)
        ]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"the weights in {source} do not match the model: {name} is {shapes[0]} there, "
                f"and {shapes[1]} in the model"
            )
        if not bool(tensors[name].isfinite().all()):
            raise ValueError(f"the weights in {source} are damaged: {name} is not finite")
    module.load_state_dict(tensors)


def checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()
