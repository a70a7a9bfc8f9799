"""`jaxplay data check` and `jaxplay index`."""

import argparse
import contextlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from jaxplay.cli.common import add_skipping, printable

SHOWN, SHOWN_CHARS = 3, 200

_logger = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    data = commands.add_parser("data", help="check a corpus, or a file of questions or tasks")
    check = data.add_subparsers(required=True, metavar="COMMAND").add_parser("check", help="read it as training would")
    check.add_argument("source", metavar="FILE", help="a file, a folder, a pattern or tfds:NAME")
    check.add_argument("--kind", default="corpus", choices=("corpus", "questions", "tasks", "targets", "cards"))
    check.add_argument("--json", action="store_true", help="print every record in full, as JSON Lines")
    add_skipping(check)
    check.set_defaults(command=_check)

    parser = commands.add_parser("index", help="build a search index over a corpus")
    parser.add_argument("corpus", metavar="CORPUS")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--encoder", default="", metavar="MODEL", help="such as intfloat/e5-base-v2; else it is BM25")
    parser.add_argument("--layout", default="", help="a FAISS factory string, such as Flat; by default, by the size")
    add_skipping(parser)
    parser.set_defaults(command=_index)


def _check(args: argparse.Namespace) -> None:
    import msgspec

    from jaxplay.data import open_corpus, reading

    with contextlib.ExitStack() as stack, reading(args.skip_bad_records) as read:
        is_corpus, sizes = args.kind == "corpus", (0, 2**63, 0)  # The sum, the least and the most.
        records = stack.enter_context(open_corpus(args.source)) if is_corpus else _records(args.kind, args.source)
        for number, record in enumerate(records, 1):
            fields = {"text": record} if is_corpus else msgspec.to_builtins(record)
            if args.json:
                print(json.dumps(fields))
            elif number <= SHOWN:
                text = json.dumps(record if is_corpus else fields, ensure_ascii=False)
                print(printable(f"{number}: {text[:SHOWN_CHARS]}{'...' * (len(text) > SHOWN_CHARS)}"))
            if is_corpus:
                sizes = (sizes[0] + len(record), min(sizes[1], len(record)), max(sizes[2], len(record)))
        summary = f"{len(records):,} {'documents' if is_corpus else args.kind}"
        summary += f" of {sizes[1]:,} to {sizes[2]:,} characters, {sizes[0]:,} in all" * is_corpus
        summary += f"; {sum(read.skipped.values()):,} bad record(s) skipped." if args.skip_bad_records else "."
    (_logger.info if args.json else print)(summary)


def _records(kind: str, source: str) -> Sequence[Any]:
    from jaxplay.methods.scope.tasks import read_tasks
    from jaxplay.methods.sesa.targets import read_targets
    from jaxplay.parts import read_cards, read_questions

    readers: dict[str, Callable[[str, str], Sequence[Any]]] = {
        "questions": read_questions,
        "tasks": read_tasks,
        "targets": read_targets,
        "cards": read_cards,
    }
    return readers[kind](source, kind)


def _index(args: argparse.Namespace) -> None:
    from jaxplay.data import open_corpus, reading
    from jaxplay.retrieval import build_index

    with reading(args.skip_bad_records), open_corpus(args.corpus) as corpus:
        build_index(corpus, args.out, encoder=args.encoder, layout=args.layout)
        _logger.info("Indexed %s passages in %s.", f"{len(corpus):,}", args.out)
