"""Runs the scheduler against a pretend device, whose pool records the whole prefix behind each entry."""

import random
from collections import Counter, deque

import pytest

from jaxplay.errors import UserError
from jaxplay.sampling import Client, SamplerConfig, Sampling
from jaxplay.sampling.pages import SCRATCH_PAGE, PagePool
from jaxplay.sampling.scheduler import Decode, Scheduler, Sequence


class Simulation:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        context, page_size = rng.randint(2, 30), rng.randint(1, 6)
        pages = -(-context // page_size) + rng.choice([0, 0, 1, 4, 30])
        sizes = context, rng.randint(1, 6), page_size, pages, rng.randint(1, 20), rng.randint(1, 5)
        self.config, self.lengths = SamplerConfig(*sizes, draft_tokens=rng.choice([0, 1, 3])), {}
        self.scheduler, self.events = Scheduler(self.config), Counter()
        self.memory = {page: [None] * page_size for page in range(1, pages + 1)}
        self.truth = {}  # For each live sequence, its prompt and all that it would go on to sample.
        self.stories = [rng.choices(range(2), k=context) for _ in range(2)]

    def arrive(self):
        rng, context = self.rng, self.config.max_context
        length = rng.randint(1, context - 1)
        prompt = rng.choice(self.stories)[:length]
        for _ in range(rng.choice([1, 1, 4])):
            sequence = Sequence(
                list(prompt), rng.randint(length + 1, context), Sampling(), (), 0, Client((rng.randrange(5),))
            )
            self.truth[sequence] = prompt + rng.choices(range(2), k=context - length)
            self.stories.append(self.truth[sequence])
            self.scheduler.add(sequence)

    def compute(self, chunks):
        """As on the device, all of a dispatch's writes come before its reads."""
        size, table = self.config.page_size, self.scheduler.page_table
        for sequence, start, end in chunks:
            for at in range(start, end):
                self.memory[table[sequence.slot, at // size]][at % size] = self.truth[sequence][: at + 1]
        for sequence, _, end in chunks:
            for at in range(end):
                assert self.memory[table[sequence.slot, at // size]][at % size] == self.truth[sequence][: at + 1]

    def finish(self, sequence):
        self.scheduler.remove(sequence)
        self.events["preemptions"] += sequence.preemptions
        del self.truth[sequence]

    def run(self):
        arrivals, in_flight = 10, deque()
        for _ in range(5000):
            if arrivals and (not self.truth or self.rng.random() < 0.4):
                arrivals -= 1
                self.arrive()
            if self.truth and self.rng.random() < 0.03:  # A cancellation.
                self.finish(self.rng.choice(list(self.truth)))
            if not self.truth and not arrivals:
                return
            prefill = self.scheduler.plan_prefill()
            assert sum(end - start for _, start, end in prefill.chunks) <= self.config.prefill_tokens
            self.events["copies"] += len(prefill.copies)
            for source, target in prefill.copies:
                self.memory[target] = list(self.memory[source])
            self.compute(prefill.chunks)
            plan = Decode() if prefill.more else self.scheduler.plan_decode()
            planned = bool(plan.sequences or prefill.chunks or prefill.more)
            assert planned or in_flight or not self.truth, "deadlock"
            if plan.sequences:
                in_flight.append((plan, [self.decode(sequence, plan.steps) for sequence in plan.sequences]))
            if len(in_flight) > planned:
                self.commit(*in_flight.popleft())
            held = {page for sequence in self.scheduler.running for page in sequence.pages}
            assert SCRATCH_PAGE not in held
            assert len(held) + self.scheduler.pool.free == self.config.pool_pages
        pytest.fail("The sequences never finished.")

    def decode(self, sequence, steps):
        """Each step feeds some drafts, of which some hold. Gives the sequence's length after them."""
        length = self.lengths[sequence] if sequence.steps_ahead > steps else len(sequence.tokens)
        for _ in range(steps):
            if length < sequence.limit:
                fed = min(self.rng.randint(1, 1 + self.config.draft_tokens), sequence.limit - length)
                held, size = self.rng.randint(1, fed), self.config.page_size
                for at in range(length - 1 + held, length - 1 + fed):
                    self.memory[sequence.pages[at // size]][at % size] = "a draft that failed"
                self.compute([(sequence, length - 1, length - 1 + held)])
                length += held
        self.lengths[sequence] = length
        return length

    def commit(self, plan, lengths):
        for sequence, length in zip(plan.sequences, lengths, strict=True):
            if sequence in self.truth:
                stops, start = self.rng.random() < 0.1, len(sequence.tokens)
                end = self.rng.randint(start + 1, length) if stops else length
                sequence.advance(self.truth[sequence][start:end], plan.steps)
                if stops or len(sequence.tokens) == sequence.limit:
                    self.finish(sequence)


def test_every_sequence_reads_its_own_tokens_with_no_leak_and_no_deadlock():
    events = Counter()
    for seed in range(400):
        simulation = Simulation(seed)
        simulation.run()
        assert simulation.scheduler.pool.free == simulation.config.pool_pages, seed
        events += simulation.events
    assert events["preemptions"] > 100
    assert events["copies"] > 100


def test_a_released_prefix_stays_cached_and_is_evicted_from_its_end():
    pool = PagePool(num_pages=3, page_size=2)
    first, second = pool.allocate(), pool.allocate()
    pool.publish([3], [second], 2, pool.publish([1, 2], [first], 0, 0))
    pool.release([first, second])
    assert pool.match([3]).length == 0
    lengths = []
    for _ in range(3):
        pool.allocate()
        lengths.append(pool.match([1, 2, 3, 4]).length)
    assert lengths == [3, 2, 0]


def test_a_pool_smaller_than_one_context_is_refused_with_the_size_it_needs():
    with pytest.raises(UserError, match="Raise num_pages to 7"):
        SamplerConfig(max_context=100, page_size=16, num_pages=6)


def test_only_tokens_that_were_computed_before_count_as_recomputed():
    pool = PagePool(num_pages=2, page_size=2)
    pages = [pool.allocate(), pool.allocate()]
    pool.publish([1, 2, 3], pages, 0, 0, prefilled=3)
    pool.release(pages)
    assert pool.recomputed == 0
    pages = [pool.allocate(), pool.allocate()]  # Evicts both.
    pool.publish([1, 2, 9], pages, 0, 0, prefilled=3)
    assert pool.recomputed == 2


def test_prompts_that_part_ways_inside_a_large_page_share_its_start():
    pool, system = PagePool(4, 128), list(range(120))
    pool.publish([*system, 7, 7], [page := pool.allocate()], 0, 0, prefilled=122)
    prefix = pool.match([*system, 8, 8])
    assert (prefix.pages, prefix.partial_page, prefix.length) == ([], page, 112)
