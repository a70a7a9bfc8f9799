"""A conversation with the policy, recorded token for token as an episode."""

from collections.abc import Awaitable, Callable

from jaxplay.episodes import Episode, Segment
from jaxplay.sampling.settings import Completion
from jaxplay.sampling.usage import Usage
from jaxplay.text import Conversation


class Chat:
    """Made by `Job.chat`. `generate` takes a prompt and the turn's number."""

    def __init__(
        self,
        conversation: Conversation,
        generate: Callable[[list[int], int], Awaitable[Completion]],
        temperature: float,
        version: int,
        usage: Usage,
    ) -> None:
        self._conversation, self._generate = conversation, generate
        self._temperature, self._version = temperature, version
        self._usage = usage
        self._segments: list[Segment] = []
        self._end = "stop"
        self.turns = 0

    @property
    def cut_off(self) -> bool:
        """Whether the last reply ran out of tokens or context."""
        return self._end != "stop"

    async def reply(self, text: str) -> str:
        """Sends a user turn and returns the model's answer."""
        with self._usage.turn_work():
            self._conversation.add_user(text)
            prompt = self._conversation.prompt()
        completion = await self._generate(prompt, self.turns)
        self._end = completion.end
        self.turns += 1
        self._usage.turns += 1
        with self._usage.turn_work():
            return self._record(prompt, completion)

    def _record(self, prompt: list[int], completion: Completion) -> str:
        if completion.tokens:
            if not self._segments or prompt[: len(self._segments[-1].tokens)] != self._segments[-1].tokens:
                self._segments.append(Segment([], [], [], self._temperature))
            segment = self._segments[-1]
            segment.extend(prompt[len(segment.tokens) :], completion.tokens, completion.logprobs)
        return self._conversation.add_reply(completion.tokens)

    def episode(self, reward: float | None = None, end: str | None = None) -> Episode:
        end = end or (self._end if self.cut_off else "done")
        # Copies, because the next reply extends the last segment in place.
        segments = [Segment(list(s.tokens), list(s.mask), list(s.logprobs), s.temperature) for s in self._segments]
        return Episode(segments, reward, end, list(self._conversation.messages), self._version)
