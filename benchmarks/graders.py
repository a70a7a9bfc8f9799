"""Gives `jaxplay grade` a benchmark's own solutions, whole and spoiled, and prints how many it takes as right.

Run: python benchmarks/graders.py --gsm8k test.jsonl --humaneval HumanEval.jsonl.gz
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from jaxplay.data import read_records


def count_right(kind: str, pairs: Iterable[tuple[str, Any]]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps({"response": response, "answer": answer}) + "\n" for response, answer in pairs)
        file.flush()
        command = [sys.executable, "-m", "jaxplay", "grade", "--kind", kind, file.name]
        scores = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return f"{scores.count('1')} of {len(scores)}"


def boxed(solution: str, error: int) -> str:
    working, _, answer = solution.rpartition("####")
    return f"{working}\\boxed{{{int(answer.replace(',', '')) + error if error else answer.strip()}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("gsm8k", "humaneval"):
        parser.add_argument(f"--{name}", required=True)
    args, keys = parser.parse_args(), ("prompt", "canonical_solution", "test", "entry_point")
    solutions = read_records(args.gsm8k, lambda record: record.text("answer"), "--gsm8k", ["answer"])
    problems = read_records(args.humaneval, lambda record: {k: record.verbatim(k) for k in keys}, "--humaneval", keys)
    found = {
        "gsm8k": count_right("math", ((boxed(each, 0), each) for each in solutions)),
        "gsm8k_changed": count_right("math", ((boxed(each, 1), each) for each in solutions)),
        "humaneval": count_right(
            "code", ((f"```python\n{p['prompt']}{p['canonical_solution']}```", p) for p in problems)
        ),
        "humaneval_body_alone": count_right("code", ((p["canonical_solution"], p) for p in problems)),
        "humaneval_emptied": count_right("code", ((f"```python\n{p['prompt']}    pass\n```", p) for p in problems)),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
