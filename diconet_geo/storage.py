"""The saved-model format: `config.json` and `model.safetensors`. Nothing in either is run."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from .files import write_atomically
from .settings import Settings

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
#: The new config waits under this name while the weights are replaced.
_STAGED = ".config.staged.json"
_FIELDS: dict[str, Any] = {"task": str, "recipe": str, "settings": dict, "training": list}


def save(folder: Path, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write a model. After a crash at any point, `load` finds the old model or the new one."""
    for name, tensor in tensors.items():
        if not bool(tensor.isfinite().all()):
            raise ValueError(f"cannot save: the weights {name} are not finite")
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / _STAGED).exists() and _staged_is_current(folder):
        os.replace(folder / _STAGED, folder / CONFIG)
    digest = _digest(tensors)
    write_atomically(folder / _STAGED, json.dumps({**config, "sha256": digest}, indent=2) + "\n")
    write_tensors(folder / WEIGHTS, tensors, {})
    os.replace(folder / _STAGED, folder / CONFIG)


def load(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a saved model's checked config and its tensors."""
    staged = (folder / _STAGED).exists() and _staged_is_current(folder)
    path = folder / (_STAGED if staged else CONFIG)
    for needed in (path, folder / WEIGHTS):
        if not needed.is_file():
            raise ValueError(f"{folder} is not a saved model: it has no {needed.name}")
    config = parse_config(path.read_bytes(), path)
    tensors, metadata = read_tensors(folder / WEIGHTS)
    if "sha256" in metadata and metadata["sha256"] != config.get("sha256", metadata["sha256"]):
        raise ValueError(f"{folder}: {WEIGHTS} does not match {CONFIG}; they are of two models")
    return config, tensors


def parse_config(text: str | bytes, path: Path) -> dict[str, Any]:
    """Return the config in `text`, if this release can read it."""
    try:
        config = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or truncated: {error}") from None
    version = config.get("format_version") if isinstance(config, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is not a diconet_geo config: it has no valid format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}); upgrade diconet_geo"
        )
    for name, kind in _FIELDS.items():
        if not isinstance(config.get(name), kind):
            raise ValueError(f"{path} is damaged: {name!r} must be a {kind.__name__}")
    try:
        Settings().updated(**config["settings"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is refused: {error}") from None
    return config


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(own, {**metadata, "sha256": _digest(own)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            names, metadata = file.keys(), file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged or truncated: {error}") from None
    if "sha256" in metadata and metadata["sha256"] != _digest(tensors):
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


def _staged_is_current(folder: Path) -> bool:
    try:
        staged = json.loads((folder / _STAGED).read_bytes())
        return bool(staged["sha256"] == read_tensors(folder / WEIGHTS)[1]["sha256"])
    except (OSError, ValueError, KeyError):
        return False


def _digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()
