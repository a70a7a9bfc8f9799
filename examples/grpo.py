"""Plain GRPO on your own questions. docs/api.md has the command that runs it."""

from dataclasses import dataclass
from functools import cache, partial

from jaxplay import ChatConfig, Episode, Group, Job, Method, Run, default_config
from jaxplay.parts import Question, grade, next_batch, read_questions

read_once = cache(read_questions)


@dataclass
class Config:
    questions: str = "questions.jsonl"  # A line is {"question": "...", "answer": "..."}.
    max_tokens: int = 512


async def play_round(run: Run, config: Config, state: object) -> None:
    async def attempt(job: Job, question: Question) -> Episode:
        chat = job.chat(ChatConfig(config.max_tokens))
        reply = await chat.reply(f"{question.text}\nPut your answer in \\boxed{{}}.")
        reward = await grade(job.sandbox, "math", reply, list(question.answers))  # Your own reward goes here.
        return chat.episode(reward)

    questions = next_batch(run, read_once(config.questions), 16)
    run.update([Group("solver", episodes) for episodes in await run.map("solver", attempt, questions, n=8)])


METHOD = Method("grpo_qa", play_round, config=Config)
get_config = partial(default_config, __file__)
