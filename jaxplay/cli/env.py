"""`jaxplay env check` and `jaxplay env play`."""

import argparse
from typing import Any

from jaxplay.cli.common import add_sandbox_choice


def add_commands(commands: Any) -> None:
    env = commands.add_parser("env", help="check or play a game, in the sandbox")
    subcommands = env.add_subparsers(required=True, metavar="COMMAND")
    check = subcommands.add_parser("check", help="validate programs as training does")
    check.add_argument("files", nargs="+", metavar="FILE")
    check.add_argument("--memory", metavar="DIR", help="also reject near copies of the programs in a folder or workdir")
    check.add_argument("--without", action="append", default=[], metavar="GUARD", help="switch a guard off")
    check.set_defaults(command=_check)
    play = subcommands.add_parser("play", help="play a program, by hand if no action is given")
    play.add_argument("file", metavar="FILE")
    play.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    play.add_argument(
        "--action", action="extend", nargs="+", metavar="TEXT", help="a reply as the agent would write it: '\\boxed{3}'"
    )
    play.set_defaults(command=_play)
    for parser in (check, play):
        parser.add_argument("--json", action="store_true", help="print JSON Lines")
        add_sandbox_choice(parser)


def _check(args: argparse.Namespace) -> None:
    from jaxplay.cli.env_actions import check_files

    check_files(args)


def _play(args: argparse.Namespace) -> None:
    from jaxplay.cli.env_actions import play_file

    play_file(args)
