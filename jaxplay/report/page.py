"""Puts the page together. Whatever a run wrote travels as JSON, and the scripts show it only as text."""

import base64
import gzip
import hashlib
import importlib.resources
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from jaxplay.errors import UserError
from jaxplay.report.archives import Collection, collections
from jaxplay.report.curves import describe, read_config
from jaxplay.report.privacy import Privacy
from jaxplay.workdir import Workdir

MAX_BYTES = 28_000_000
_START = '<!doctype html>\n<html lang="en" data-made-by="jaxplay">'
_SCRIPTS = ("elements.js", "charts.js", "overview.js", "records.js", "browser.js")


def write_report(workdirs: Sequence[epath.PathLike], out: epath.PathLike) -> str:
    """Returns where it is. Only an earlier report is overwritten."""
    folders, target = [Workdir(path, writes=False) for path in workdirs], Workdir(out).path
    if target.is_dir():
        raise UserError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    if target.exists():
        with target.open("rb") as file:
            if file.read(len(_START)) not in (b"", _START.encode()):
                raise UserError(f"{target} exists, and is not a report. Choose another --out.")
    configs = [read_config(folder) for folder in folders]
    privacy = Privacy([str(folder.path) for folder in folders], configs)
    runs = [describe(folder, config, privacy) for folder, config in zip(folders, configs, strict=True)]
    names = [folder.path.name for folder in folders]
    for place, (run, name) in enumerate(zip(runs, names, strict=True), 1):
        run["name"] = name if names.count(name) == 1 else f"{name} ({names[:place].count(name)})"
    pages = _fill(runs, [list(collections(folder)) for folder in folders], MAX_BYTES - len(_json(runs)), privacy)
    Workdir(target.parent).write(target.name, _html(runs, pages))
    return str(target)


@dataclass
class _Share:
    collection: Collection
    waiting: deque[str]
    shown: dict[str, Any]
    spent: int = 0


def _fill(
    runs: Sequence[dict[str, Any]], found: Sequence[Sequence[Collection]], room: int, privacy: Privacy
) -> list[str]:
    """Gives each run its collections, and returns their pages, packed. They take turns until the room is used up."""
    shares, pages = [], list[str]()
    for run, own in zip(runs, found, strict=True):
        run["collections"] = {each.key: dict.fromkeys(each.pages) for each in own}
        shares += [_Share(each, deque(_spread(list(each.pages))), run["collections"][each.key]) for each in own]
    room -= sum(len(label) + 20 for share in shares for label in share.waiting)
    while shares := [share for share in shares if share.waiting]:
        share = min(shares, key=lambda share: share.spent / share.collection.weight)
        records = privacy.records(share.collection.pages[label := share.waiting.popleft()]())
        packed = base64.b64encode(gzip.compress(json.dumps(records).encode(), 6, mtime=0)).decode()
        if len(packed) + 60 > room:
            share.waiting.clear()
        elif records:
            share.shown[label], share.spent, room = len(pages), share.spent + len(packed), room - len(packed) - 60
            pages.append(packed)
        else:
            del share.shown[label]
    return pages


def _spread(labels: Sequence[str]) -> list[str]:
    """The newest, the oldest, and then ever finer steps between them, so that any beginning covers the whole run."""
    order = sorted(range(len(labels)), key=lambda i: (i != len(labels) - 1, i != 0, -(i & -i), i))
    return [labels[i] for i in order]


def _json(value: Any) -> str:
    """Cannot close its script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _html(runs: Sequence[dict[str, Any]], pages: Sequence[str]) -> str:
    assets = importlib.resources.files("jaxplay.report")
    script = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return "\n".join(
        [
            _START,
            '<meta charset="utf-8">\n<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<title>jaxplay report</title>\n<style>{(assets / 'style.css').read_text('utf-8')}</style>",
            "<main><noscript>This report needs JavaScript.</noscript></main>",
            f'<script type="application/json" id="runs">{_json(runs)}</script>',
            *(f'<script type="text/plain" id="page-{i}">{page}</script>' for i, page in enumerate(pages)),
            f"<script>{script}</script>\n</html>\n",
        ]
    )
