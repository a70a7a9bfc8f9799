"""UnifiedPlayers' prompts."""

from dataclasses import dataclass

from jaxplay.parts import PromptSet

TOPICS = ("algebra", "number theory", "combinatorics", "geometry", "probability", "sequences and series", "calculus")

PLANNER = """\
Invent an original, hard problem in the style of a maths competition. The topic is {topic}. Do not reuse a well-known
problem. It must be self-contained, take several steps, be easier with a computer, and have exactly one answer that a
program can check.

Think first. Then write the problem alone inside <question> and </question>, and after it your answer in \\boxed{{}}."""

EXECUTOR = """\
Solve this problem step by step. You may run Python up to {turns} times. To do so, write self-contained code that prints
its results in a fenced python block, and stop. What it prints, or its error, comes back in a fenced output block, and
you carry on from there. Nothing is kept between runs. End with your final answer in \\boxed{{}}.

{task}"""

EXECUTOR_WITHOUT_TOOL = """\
Solve this problem step by step. End with your final answer in \\boxed{{}}.

{task}"""

EVALUATOR = """\
Write a Python program that checks attempts at the problem below. It defines

    def verify(task: str, trajectory: dict) -> bool

and returns True only for a sound attempt. `task` is the problem's text, and `trajectory` has this form:

    {{"steps": [{{"reasoning": str, "code": str or None, "output": str or None}}], "final_answer": str or None}}

Solve the problem in your program, or test the answer against its conditions. Check too that code, outputs, reasoning
and answer agree with each other. Allow equivalent forms of the answer, and any valid route to it. Some attempts will
have been damaged, so a constant verdict is useless.

You may use the standard library, sympy and numpy. `run_python(code)` is there already: it runs code as the attempt's
tool did, and returns the output. Never exec that code yourself. You have {seconds} seconds, and no files or network.
Put the whole program in one fenced python block.{sample}

The problem:
{task}"""


@dataclass(frozen=True)
class Prompts(PromptSet):
    planner: str = PLANNER
    executor: str = EXECUTOR
    executor_without_tool: str = EXECUTOR_WITHOUT_TOOL
    output: str = "```output\n{output}\n```"
    evaluator: str = EVALUATOR
    sample: str = "\n\nOne attempt, which may be wrong:\n{trajectory}"
