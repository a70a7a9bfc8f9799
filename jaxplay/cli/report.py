"""`jaxplay report`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("report", help="write one HTML file that shows a run, or several side by side")
    parser.add_argument("workdirs", nargs="+", metavar="DIR", help="a run's workdir, live or finished")
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: report.html")
    parser.set_defaults(command=_report)


def _report(args: argparse.Namespace) -> None:
    from jaxplay.report import write_report

    print(write_report(args.workdirs, args.out))
