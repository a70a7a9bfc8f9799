"""SESA with real pretrained weights (SmolLM2-135M-Instruct), sized for a laptop's CPU.

Run: jaxplay train sesa_smollm2 --config.data.corpus=corpus.jsonl --workdir runs/sesa_smollm2

It shows the machinery on a real model and a real corpus. A model this small seldom passes the gates.
"""

from ml_collections import ConfigDict

from jaxplay import default_config


def searching(*examples: tuple[str, str]) -> str:
    shown = "".join(f"Input: {text}\nOutput: <search>{query}</search>\n\n" for text, query in examples)
    return f"Put the input's key words between search tags.\n\n{shown}"


SEARCH = searching(("the blue whale", "blue whale"), ("Who founded Rome?", "Rome founder"), ("Honey", "honey"))
FINISH = """Give one short {tag} about that text, between {tag} tags. The format is:
Output: <{tag}>the {tag} goes here</{tag}>
Output:"""
CHECKER = """Answer the question from the text, between answer tags.

Doc 1(Title: Rome) It is the capital of Italy.
What is the capital of Italy?
Output: <answer>Rome</answer>

{passages}
{question}
Output:"""


def get_config() -> ConfigDict:
    config = default_config("sesa")
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.update(steps=1, max_idle_rounds=3)
    config.sampler.update(max_context=512, max_sequences=16)

    sesa = config.sesa
    sesa.update(targets_per_step=8, attempts=2, max_turns=3, hops=(1,), priming=False)
    sesa.search.update(passages=1, result_tokens=70)
    sesa.gates.update(words=4, searches=1, distractors=1)
    sesa.bank.embedder = "intfloat/e5-small-v2"
    sesa.prompts.update(challenger=SEARCH + "Input: {target}\nOutput:", reminder=FINISH, checker=CHECKER)
    sesa.prompts.solver = SEARCH + "{cards}Input: {question}\nOutput:"
    for role in (sesa.challenger, sesa.solver, sesa.checker):
        role.update(max_tokens=32, temperature=0.6)
    return config
