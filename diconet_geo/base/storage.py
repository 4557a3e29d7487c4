"""What is stored: whole files, configs with their format versions, and weights."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ..settings import Settings

# Writing a file whole or not at all.


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace the content of `path`, and keep its mode; a crash leaves the old file as it was."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    path = path.resolve()  # a link stays a link
    temporary = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.is_file():
                shutil.copymode(path, temporary)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise the error that `write_atomically` would, before the work on the content is done."""
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a file")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"cannot write {path}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


# The config of a saved model or a checkpoint, and its format versions.


#: Format 2 added the settings' `options`, and gave the name `default` to new recipes.
#: Format 3 gave that name to new recipes again. `api/pretrained.py` has the table of names.
#: Format 4 added the `guide`.
#: Format 5 gave the name `default` to a new recipe of `cvrp`.
FORMAT_VERSION = 5
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_FIELDS: dict[str, Any] = {"task": str, "recipe": str, "settings": dict, "training": list}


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
    if not isinstance(config.get("guide"), dict | None):
        raise ValueError(f"{path} is damaged: 'guide' must be a dict")
    try:
        Settings().updated(**config["settings"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is refused: {error}") from None
    return config


# Tensors in safetensors files, with a checksum.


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
