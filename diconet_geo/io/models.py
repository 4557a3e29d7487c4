"""The saved-model format: `config.json` and `model.safetensors`. Nothing in either is run."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ..base.storage import (
    CONFIG,
    WEIGHTS,
    checksum,
    parse_config,
    read_tensors,
    write_atomically,
    write_tensors,
)

#: The new config waits under this name while the weights are replaced.
_STAGED = ".config.staged.json"


def save(folder: Path, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write a model. After a crash at any point, `load` finds the old model or the new one."""
    for name, tensor in tensors.items():
        if not bool(tensor.isfinite().all()):
            raise ValueError(f"cannot save: the weights {name} are not finite")
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / _STAGED).exists() and _staged_is_current(folder):
        os.replace(folder / _STAGED, folder / CONFIG)
    digest = checksum(tensors)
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


def _staged_is_current(folder: Path) -> bool:
    try:
        staged = json.loads((folder / _STAGED).read_bytes())
        return bool(staged["sha256"] == read_tensors(folder / WEIGHTS)[1]["sha256"])
    except (OSError, ValueError, KeyError):
        return False
