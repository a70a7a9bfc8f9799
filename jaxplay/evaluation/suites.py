"""Opens suites: reads and checks their files, and settles how each is sampled, before any model loads."""

import contextlib
import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from etils import epath

from jaxplay.data import open_corpus
from jaxplay.errors import UserError
from jaxplay.evaluation.catalogue import KINDS, look_up
from jaxplay.evaluation.judged import ShortAnswers
from jaxplay.evaluation.kinds import Item, Kind
from jaxplay.methods.sesa.settings import SesaConfig
from jaxplay.parts.agent import AgentConfig
from jaxplay.parts.search import SearchConfig, SearchCorpus
from jaxplay.parts.search.corpus import OWN_INDEX
from jaxplay.parts.skills import Bank
from jaxplay.retrieval import Embedder, Index, ServerRetriever, build_index
from jaxplay.retrieval.index import is_index
from jaxplay.runtime.settings import EvalSettings
from jaxplay.sandbox import SandboxConfig
from jaxplay.workdir import Workdir

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Suite:
    name: str
    kind_name: str
    kind: Kind
    items: list[Item]  # All that its files hold.
    chosen: list[int]  # Those that are to be scored.
    samples: int
    judged: bool
    bank: str = ""  # Tells one bank from another.

    @property
    def takes_cards(self) -> bool:
        return isinstance(self.kind, ShortAnswers) and self.kind.search_corpus is not None

    def with_bank(self, bank: Bank, embedder: Embedder) -> "Suite":
        """The bank is only read."""
        cards = bank.retrieve(embedder, [self.items[i].text for i in self.chosen], self.kind.own(SesaConfig).bank.shown)
        by_item = dict(zip(self.chosen, cards, strict=True))
        items = [replace(item, hints=by_item.get(i)) for i, item in enumerate(self.items)]
        digest = hashlib.blake2b(msgspec.json.encode([card.key for card in bank.cards]), digest_size=8).hexdigest()
        return replace(self, name=f"{self.name}_bank_on", items=items, bank=digest)


def open_suites(
    options: EvalSettings,
    sandbox: SandboxConfig,
    stack: contextlib.ExitStack,
    *,
    has_judge: bool,
    method_config: Any = None,
    workdir: Workdir | None = None,
    in_training: bool = False,
) -> list[Suite]:
    """`method_config` and `workdir` are those of the run that the model comes from."""
    entries, suites, search_corpus = list(map(look_up, options.suites)), [], None
    if twice := [name for name, count in Counter(name for name, _ in entries).items() if count > 1]:
        raise UserError(f"Two suites would both be called {twice[0]}. Leave one out, or rename its file.")
    if any(KINDS[entry.kind].JUDGE != "never" for _, entry in entries):
        search_corpus = _library(options.search, getattr(method_config, "search", None), workdir, stack)
    for name, entry in entries:
        samples, chat = entry.in_training if in_training and entry.in_training else (entry.samples, entry.chat)
        if entry.kind == "environments" and isinstance(method_config, AgentConfig):
            samples, chat = method_config.eval.plays, method_config.agent
        temperature = chat.temperature if options.temperature < 0 else options.temperature
        chat = replace(chat, max_tokens=options.max_tokens or chat.max_tokens, temperature=temperature)
        chat, varies = (
            replace(chat, thinking=chat.thinking or options.thinking),
            temperature or entry.kind == "environments",
        )
        if options.samples > 1 and not varies:
            raise UserError(
                f"{name} is greedy, so its {options.samples} samples would be alike. Give a temperature too."
            )
        kind = KINDS[entry.kind](chat, sandbox, method_config, search_corpus)
        if kind.JUDGE == "required" and not has_judge:
            raise UserError(f"{name} needs a judge. Name one with --judge or, in a run, under outside.eval_judge.")
        if entry.needs_search and not search_corpus:
            raise UserError(f"{name} needs something to search. Name it with --search or, in a run, with eval.search.")
        items = kind.read(entry.source, name)
        chosen, samples = _first(items, options.limit or entry.limit), options.samples or (samples if varies else 1)
        suites.append(Suite(name, entry.kind, kind, items, chosen, samples, has_judge and kind.JUDGE != "never"))
        _logger.info("%s is read as %s: %d items, with %d sample(s) of each.", name, entry.kind, len(chosen), samples)
    return suites


def _first(items: Sequence[Item], limit: int) -> list[int]:
    seen, chosen = Counter[str](), []
    for place, item in enumerate(items):
        seen[item.source] += 1
        chosen += [place] * (not limit or seen[item.source] <= limit)
    return chosen


def _library(named: str, own: Any, workdir: Workdir | None, stack: contextlib.ExitStack) -> SearchCorpus | None:
    config = own if isinstance(own, SearchConfig) else SearchConfig()
    if named.startswith(("http://", "https://")) or (config.server.url and not named):
        server = (
            replace(config.server, url=named, key_variable="")
            if named not in ("", config.server.url)
            else config.server
        )
        return SearchCorpus(config, ServerRetriever(server))
    if named and ("://" in named.removeprefix("gs://") or not is_index(epath.Path(named).expanduser())):
        with open_corpus(named) as corpus:
            build_index(corpus, named := str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "index")))
    built = workdir.path / OWN_INDEX if workdir and is_index(workdir.path / OWN_INDEX) else ""
    return SearchCorpus(config, Index(folder)) if (folder := named or config.index or built) else None
