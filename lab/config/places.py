"""Where the lab keeps things on this machine."""

import os
from pathlib import Path

from lab.config.fields import parse_size
from lab.errors import UsageError


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "lab"


def cache_root() -> Path:
    return Path(os.environ.get("LAB_CACHE") or _xdg("XDG_CACHE_HOME", ".cache")).absolute()


def cache_limit() -> int:
    """Return the bytes beyond which a run prunes the cache."""
    try:
        return int(parse_size(os.environ.get("LAB_CACHE_SIZE") or "10G"))
    except ValueError as error:
        raise UsageError(f"LAB_CACHE_SIZE: {error}") from None


def config_folder() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def bundled(name: str) -> Path:
    """Return the lab's `images` or `scenarios` folder: inside a wheel, or beside a checkout's package."""
    package = Path(__file__).parents[1]
    installed = package / "data" / name
    return installed if installed.is_dir() else package.parent / name
