"""SESA's prompts."""

from dataclasses import dataclass

from jaxplay.parts import Card, SearchPrompts

CHALLENGER = """\
Write a question whose one and only answer is: {target}

It should take a solver {hops} linked search(es) to answer. Work backwards from the answer. Search first for something
that lies next to it, not for the answer itself, and let each result suggest the next search. Search at least twice,
never with the same query, and build only on facts that the results state.

The question must not give away the answer or any step on the way to it. Make it one sentence of at least ten words.
For the style only:
{examples}

In each turn, reason inside <think> and </think>. Then either write a query inside <search> and </search>, whose results
will come back inside <information> and </information>, or write the question inside <question> and </question>."""

EXAMPLES = """\
In which city was the architect of the tallest bridge in France born?
Which river flows through the capital of the country that hosted the first Winter Olympics?
What instrument did the composer of the anthem of Finland's western neighbour play?"""

SOLVER = """\
{cards}Answer the question below. In each turn, reason inside <think> and </think>, above all after new results. To look
something up, write a query inside <search> and </search>; the results will come back inside <information> and
</information>. Search as often as you need. When you know the answer, write it inside <answer> and </answer>, in a few
words and with no explanation.

Question: {question}"""

CARDS = "These lessons come from failures on similar questions. Ignore any that do not fit.\n\n{cards}"

CHECKER = """\
Answer the question from these passages alone. Some of them are beside the point.

<information>{passages}</information>

Question: {question}

Reason in one short sentence at most, then write the answer inside <answer> and </answer>."""

DISTILLER = """\
A solver that searches a corpus got this question wrong.

<question>{question}</question>
<reference>{target}</reference>
<prediction>{prediction}</prediction>

Its queries were:
{queries}

It was shown these results:
<information>{evidence}</information>

It had these lessons, which did not prevent the failure:
<lessons>{cards}</lessons>

Work out what went wrong, and write one new lesson that would help with other questions of this kind. Cover what the old
lessons miss, and do not repeat them. Be concrete: "search carefully" helps nobody. Name no person, place or work from
this question; write placeholders in braces instead. Reply with one JSON object and nothing else:

{{"category": "one of {categories}",
 "description": "the kind of question, and what to do about it",
 "triggers": ["words or signs that mark such a question"],
 "avoid": ["the mistake"],
 "distinction": "how to tell the right answer from the tempting one",
 "query_templates": ["up to three queries with {{placeholders}}"]}}"""


@dataclass(frozen=True)
class Prompts(SearchPrompts):
    VERBATIM = ("examples",)

    challenger: str = CHALLENGER
    examples: str = EXAMPLES  # For a target that brings none of its own.
    solver: str = SOLVER
    cards: str = CARDS
    card: str = Card.TEMPLATE
    checker: str = CHECKER
    distiller: str = DISTILLER
