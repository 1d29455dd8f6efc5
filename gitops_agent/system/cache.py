"""Where the agent keeps what it can fetch again. The folder may be deleted at any time."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from gitops_agent.model.errors import Reason, TemporaryError


def default_cache() -> Path:
    return Path(os.environ.get("GITOPS_AGENT_CACHE_DIR") or user_cache_path("gitops-agent"))


def cache_folder(cache: Path, name: str) -> Path:
    """A folder in the cache that only this user can read."""
    folder = cache.absolute() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot create the cache folder {folder}: {error.strerror}; choose another with --cache-dir"
        raise TemporaryError(Reason.FETCH_FAILED, message) from None
    return folder
