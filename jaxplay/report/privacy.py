"""A report is made for sharing, so it holds no secret and no local path, whatever its runs have stored."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from jaxplay.endpoints.masking import Secrets, masked_message, masked_settings, secrets_of
from jaxplay.workdir.resuming import flatten

_MESSAGES = ("note", "reason", "end")  # The fields of a record that jaxplay words, not a model.
_PATH = re.compile(
    r"(?<![\w<:/.…*)\]}])(?:file://|~\w*|\.\.)?(?:/[^\s/\"',;()<>]+)+/(?=[^\s/])"
)  # Up to its last name.


class Privacy:
    """Of a path, only the last name is left. What a model wrote loses only the folders that are known to be real."""

    def __init__(self, workdirs: Iterable[str], configs: Iterable[Mapping[str, Any]]) -> None:
        values = [(key, text) for config in configs for key, value in flatten(config) for text in _texts(value)]
        keys = [os.environ.get(text, "").strip() for key, text in values if key.endswith("key_variable")]
        urls = [text for _, text in values if masked_settings(text) != text]
        self._secrets = Secrets([*keys, *(secret for url in urls for secret in secrets_of(url))])
        paths = [*workdirs, *(_split(text)[1] for _, text in values), os.getcwd(), sys.prefix, sys.base_prefix]
        folders = {os.path.dirname(path.rstrip("/")) for path in paths if path.startswith("/")}
        folders = {folder for folder in folders if folder.count("/") > 1} | {os.getcwd(), os.path.expanduser("~")}
        folders |= {path.rstrip("/") for path in (sys.prefix, sys.base_prefix, *workdirs) if path.startswith("/")}
        known = "|".join(re.escape(each[1:]) for each in sorted(folders - {"/", "", "/usr"}, key=len, reverse=True))
        self._folders = re.compile(rf"/(?<![\w.]/)(?:{known})(?![\w-])")
        self._namesakes: dict[str, list[str]] = {}

    def settings(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._setting(value) for key, value in flatten(masked_settings(config))}

    def message(self, text: str) -> str:
        return _PATH.sub("…/", masked_message(self.records(text)))

    def records(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self.records(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.records(item) for item in value]
        if not isinstance(value, str):
            return value
        return self.message(value) if key in _MESSAGES else self._folders.sub("…", self._secrets.masked(value))

    def _setting(self, value: Any) -> Any:
        """Paths with the same last name are numbered, so that the runs are still seen to differ."""
        if isinstance(value, list):
            return list(map(self._setting, value))
        if not isinstance(value, str):
            return value
        label, path = _split(value)
        if not path:
            return self.message(value)
        name = os.path.basename(path := os.path.normpath(path))
        if path not in (namesakes := self._namesakes.setdefault(name, [])):
            namesakes.append(path)
        return f"{label}…/{name}" + (f" ({number + 1})" if (number := namesakes.index(path)) else "")


def _texts(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _split(setting: str) -> tuple[str, str]:
    """What comes before a setting's path, such as a suite's `NAME=`, and the path. `OWNER/MODEL` is none."""
    found = re.fullmatch(r"([\w.-]+=)?((?:/|~|\.\.?/).*/.*|\.\.?/.*|~/.*|[\w.-]+/\S*)", setting)
    if not found or (re.fullmatch(r"\w[\w.-]*/[\w.-]+", found[2]) and not os.path.exists(found[2])):
        return setting, ""
    return found[1] or "", found[2]
