"""The config of a saved model or a checkpoint, and its format versions."""

import json
from pathlib import Path
from typing import Any

from ..settings import Settings

#: Format 2 added the settings' `options`, and gave the name `default` to new recipes.
#: Format 3 gave that name to new recipes again: those with `Recipe.supersedes`.
FORMAT_VERSION = 3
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
    try:
        Settings().updated(**config["settings"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is refused: {error}") from None
    return config
