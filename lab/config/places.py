"""Where the lab keeps things on this machine."""

import os
from pathlib import Path


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "lab"


def cache_root() -> Path:
    return Path(os.environ.get("LAB_CACHE") or _xdg("XDG_CACHE_HOME", ".cache")).absolute()


def config_folder() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def bundled(name: str) -> Path:
    """Return the lab's `images` or `scenarios` folder: inside a wheel, or beside a checkout's package."""
    package = Path(__file__).parents[1]
    installed = package / "data" / name
    return installed if installed.is_dir() else package.parent / name
