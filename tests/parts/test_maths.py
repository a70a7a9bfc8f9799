"""Which maths answers are the same."""

import asyncio

import pytest

from jaxplay.parts.maths import same_answer
from jaxplay.sandbox import Sandbox, SandboxConfig

KINDS = {  # Pairs of an answer and a gold answer: those that are the same, and those that differ.
    "e-notation": (
        [(r"6.02 \cdot 10^{23}", "6.02E+23"), ("7e-3", "0.007"), (r"\frac{1}{8}", "1.25e-1"), ("3e+1", "1 + 3e")],
        [(r"6.02 \times 10^{22}", "6.02e23"), ("1.2345e-20", "1.2349e-20")],
    ),
    "full width": (
        [("2.5", "\uff12\uff0e\uff15"), ("\uff11\uff0f\uff12", "0.5"), ("-3", "\u22123")],
        [("25", "\uff12\uff0e\uff15"), ("32", "3\u00b2")],
    ),
    "small values": (
        [("3^{-70}", r"\frac{1}{3^{70}}"), ("0.142857", r"\frac{2}{2 \cdot 7}"), (r"\sqrt{3+2\sqrt2}", r"1+\sqrt2")],
        [(r"\frac{1}{90!}", r"\frac{1}{91!}"), ("0.0000002", "10^{-7}"), ("e^{-80}", "0"), ("x/2^{70}", "x/2^{71}")],
    ),
    "parts": (
        [(r"(0.5, \infty)", r"(\frac12, +\infty)"), ("2, 1", "1, 2"), ("1.414214", r"\sqrt2"), ("(1+x)^2", "x^2+2x+1")],
        [("(1, 2^{-80})", "(1, 2^{-81})"), (r"\infty", r"-\infty")],
    ),
    "per cent": (
        [
            (r"12.5\%", r"\frac18"),
            ("0.4", r"40 \text{ percent}"),
            ("40", r"40\%"),
            (r"p = 40\%", "0.4"),
            (r"33\frac13\%", r"\frac13"),
        ],
        [(r"0.4\%", r"40\%"), ("40", "0.4")],
    ),
    "times": (
        [("15:20", r"3:20\text{ PM}"), ("03:20", "3:20 p.m."), ("10:15", "2:3")],
        [("3:10", "6:20"), ("3:20 a.m.", "3:20 p.m."), ("3:20", "15:20")],
    ),
    "words": (
        [("NORTH", r"\text{north}"), ("zxy", "xyz"), ("hwl", "lwh")],
        [("thorn", "north"), ("on", "no"), (r"\text{Amy}", r"\text{May}")],
    ),
    "equations": (
        [
            ("n = 4", "4"),
            ("f(2) = 4", "4"),
            ("2x + 1", "y = 1 + 2x"),
            ("2y = 4x + 2", "y = 2x + 1"),
            ("m + n = 4", "4"),
        ],
        [("x + y = 4", "4"), ("4", "2x = 4"), ("x^2 = 4", "4"), ("x = 4", "y = 4")],
    ),
    "units": (
        [
            (r"7 \text{ metres}", r"7\,\mathrm{m}"),
            ("7 apples", "7"),
            (r"7\ \mathrm{m\,s^{-1}}", "7"),
            (r"\$7 \text{ per day}", "7 dollars"),
            (r"2\pi \text{ cm}^2", r"\pi \cdot 2"),
            (r"7 \text{ square feet}", r"7 \text{ ft}^2"),
            (r"30^{\circ}", "30"),
            (r"\$2.5 \text{ million}", "2,500,000"),
            ("60 mph", r"60 \text{ miles per hour}"),
        ],
        [
            ("7 kg", r"7 \text{ g}"),
            (r"7 \text{ cm}^2", r"7 \text{ cm}^3"),
            ("4", "4t"),
            ("x + 1", "x + 1 h"),
            (r"2 \text{ thousand}", "2"),
            (r"7 \text{ or more}", "7"),
        ],
    ),
    "variables that are spelled as units": (
        [
            (r"\frac{\sqrt{3}}{4} s^2", r"\frac{s^2\sqrt{3}}{4}"),
            (r"\frac{1}{2} m v^2", r"\frac{mv^2}{2}"),
            (r"\frac{mg}{2}", r"\frac{1}{2}mg"),
            ("4 s^2", "(2s)^2"),
            (r"\mathbf{i} + 2\mathbf{j}", r"2\mathbf{j} + \mathbf{i}"),
            ("h = 5", "5 h"),
            ("5 mg", "5"),
        ],
        [(r"\frac{\sqrt{3}}{4} s^2", r"\frac{\sqrt{3}}{4}"), ("2mg", "2"), (r"3\mathbf{v}", "3")],
    ),
    "nouns": (
        [(r"7 \text{ boys and girls}", "7"), (r"3 \text{ hours to finish}", "3")],
        [(r"2 \text{ hours and a half}", "2"), (r"2 \text{ and up}", "2"), (r"2 \text{ hours or more}", "2")],
    ),
    "marks around units": (
        [(r"120^\circ, 60^\circ", r"60^\circ,120^\circ"), (r"5 \text{ (apples)}", "5"), (r"5 \text{ cm²}", "5")],
        [(r"60^\circ,120^\circ", "60120"), (r"5 \text{ (or more)}", "5"), (r"5 \text{ cm²}", r"5 \text{ cm}^3")],
    ),
    "dozens": ([(r"7 \text{ dozens}", "7"), (r"7 \text{ dozen eggs}", "84")], [(r"7 \text{ dozen}", "84 dozen")]),
    "matrices": (
        [
            (r"A^{-1} = \begin{pmatrix} 1 & 2 \\ 0 & 1 \end{pmatrix}", r"\begin{pmatrix}1&2\\0&1\end{pmatrix}"),
            (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", r"\begin{pmatrix}1\\2\end{pmatrix}"),
            (r"\begin{bmatrix} 0.5 & 0 \\ 0 & 1 \end{bmatrix}", r"\begin{pmatrix} \frac12 & 0 \\ 0 & 1 \end{pmatrix}"),
        ],
        [(r"\begin{pmatrix} 1 \\ 4 \end{pmatrix}", r"\begin{pmatrix} 2 \\ 3 \end{pmatrix}")],
    ),
    "named values": (
        [
            ("f^{-1}(x) = x - 1", "x - 1"),
            (r"f^{\prime}(x) = 2x", "2x"),
            (r"\frac{AB}{CD} = 2", "2"),
            (r"\sum_{k=1}^n k = \frac{n(n+1)}{2}", r"\frac{n(n+1)}{2}"),
        ],
        [(r"\frac{1}{x} = 2", "2"), (r"\frac{x}{3} = 2", "2"), ("f(x)^2 = x", "x")],
    ),
    "bases": ([("212", "212_{3}")], [("212_4", "212_3")]),
}


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(SandboxConfig(on_missing_layer="warn", preload=("math_verify",))) as sandbox:
        yield sandbox


@pytest.mark.parametrize("kind", KINDS)
def test_answers_of_a_kind(sandbox, kind):
    same, different = KINDS[kind]
    found = {pair: asyncio.run(same_answer(sandbox, *pair)) for pair in same + different}
    assert found == dict.fromkeys(same, True) | dict.fromkeys(different, False)
