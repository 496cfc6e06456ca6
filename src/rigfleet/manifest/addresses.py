"""Addresses as they are pasted: a page of the hub, and what follows `ssh`."""

import re
from typing import Any
from urllib.parse import unquote

REPO = r"(?P<repo>[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*?)(?:\.git)?"
HUB_PAGE = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://)(?!datasets/|spaces/|collections/)"
    + REPO
    + r"(?:/(?P<view>tree|blob|resolve|commit)/(?P<revision>refs/pr/\d+|[^/?#]+)"
    r"(?:/(?P<path>[^?#]+?))?)?/?(?:[?#].*)?",
    re.ASCII,
)
DESTINATION = re.compile(
    r"(?:ssh://)?(?:(?P<user>[^\s:/]+)@)?"
    r"(?:\[(?P<bracketed>[^\s\]]+)\]|(?P<ipv6>[^\s:@]*:[^\s:@]*:[^\s@]*)|(?P<name>[^\s:@/]+))"
    r"(?::(?P<port>[0-9]{1,5}))?"
)


def hub_model(text: str) -> dict[str, Any] | None:
    """The keys of `model` for the address of a model's page, or of a GGUF file or folder in it."""
    if not (page := HUB_PAGE.fullmatch(text)):
        return None
    model: dict[str, Any] = {"repo": page["repo"]}
    if page["revision"] not in (None, "main"):
        model["revision"] = unquote(page["revision"])
    path = unquote(page["path"] or "")
    if path and page["view"] == "tree":
        model["files"] = [f"{path}/*"]
    elif path.endswith(".gguf"):  # Any other file is only the page that happened to be open.
        model["files"] = [path]
    return model


def destination(text: str) -> tuple[str, dict[str, Any]] | None:
    """The address in `[USER@]HOST[:PORT]`, and the keys of `ssh` that it gives."""
    if not (parts := DESTINATION.fullmatch(text)):
        return None
    ssh = {"user": parts["user"], "port": parts["port"] and int(parts["port"])}
    address = parts["bracketed"] or parts["ipv6"] or parts["name"]
    return address, {key: value for key, value in ssh.items() if value is not None}
