"""Plain GRPO on your own questions, with your own reward. A line is {"question": "...", "answer": "..."}.

Run: jaxplay train examples/grpo.py --config.model.name=MODEL --config.grpo_qa.questions=FILE --workdir runs/grpo
"""

from dataclasses import dataclass

from ml_collections import ConfigDict

from jaxplay import ChatConfig, Episode, Group, Job, Method, Run, default_config
from jaxplay.parts import Question, grade, next_batch, read_questions


@dataclass
class Config:
    questions: str = "questions.jsonl"
    max_tokens: int = 512


async def reward(job: Job, reply: str, question: Question) -> float | None:
    """None leaves the episode out of its group."""
    return await grade(job.sandbox, "math", reply, list(question.answers))


async def play_round(run: Run, config: Config, state: object) -> None:
    async def attempt(job: Job, question: Question) -> Episode:
        chat = job.chat(ChatConfig(config.max_tokens))
        reply = await chat.reply(f"{question.text}\nPut your answer in \\boxed{{}}.")
        return chat.episode(await reward(job, reply, question))

    questions = next_batch(run, read_questions(config.questions), 16)
    run.update([Group("solver", episodes) for episodes in await run.map("solver", attempt, questions, n=8)])


METHOD = Method("grpo_qa", play_round, config=Config)


def get_config() -> ConfigDict:
    return default_config(__file__)
