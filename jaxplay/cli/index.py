"""`jaxplay index`."""

import argparse
import logging
from typing import Any

from jaxplay.cli.common import add_skipping

_logger = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("index", help="build a search index over a corpus")
    parser.add_argument("corpus", metavar="CORPUS")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--encoder", default="", metavar="MODEL", help="such as intfloat/e5-base-v2; else it is BM25")
    parser.add_argument("--layout", default="", help="a FAISS factory string, such as Flat; by default, by the size")
    add_skipping(parser)
    parser.set_defaults(command=_index)


def _index(args: argparse.Namespace) -> None:
    from jaxplay.data import open_corpus, skipping_bad_records
    from jaxplay.retrieval import build_index

    with skipping_bad_records(args.skip_bad_records), open_corpus(args.corpus) as corpus:
        build_index(corpus, args.out, encoder=args.encoder, layout=args.layout)
        _logger.info("Indexed %s passages in %s.", f"{len(corpus):,}", args.out)
