import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxplay.episodes import Segment
from jaxplay.errors import UserError
from jaxplay.grpo.packing import Sample, pack

ROW = 16


@st.composite
def segments(draw):
    """Prompts come from a small set, so that many are shared. The longest segment fills a row exactly."""
    prompt = draw(st.sampled_from([[0], [1, 0], [1, 2, 3, 4], [1, 2, 3, 0], [2] * 9]))
    rest = draw(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=ROW + 1 - len(prompt)))
    tokens, mask = prompt + [token for token, _ in rest], [False] * len(prompt) + [sampled for _, sampled in rest]
    return Segment(tokens, mask, [-float(i) for i in range(len(tokens))], draw(st.sampled_from([0.5, 1.0])))


def unpack(batch):
    """Each target with the tokens that attention lets it see."""
    targets = batch.targets
    for row, index in zip(*np.nonzero(targets.weight), strict=True):
        column, names = targets.column[row, index], batch.segments[row]
        visible = (np.arange(ROW) <= column) & np.isin(names, [names[column], batch.parents[row, column]])
        assert batch.positions[row, visible].tolist() == list(range(visible.sum()))
        fields = (targets.weight, targets.advantage, targets.token, targets.sampler_logprob, targets.temperature)
        yield (*(field[row, index].item() for field in fields), batch.tokens[row, visible].tolist())


@settings(deadline=None, database=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(segments(), max_size=12), st.integers(1, 3))
def test_every_sampled_token_is_a_target_once_and_sees_exactly_its_context(segments, rows):
    samples = [Sample(segment, weight=i + 1, advantage=-i) for i, segment in enumerate(segments)]
    batches = pack(samples, ROW, rows)
    expected = [
        (i + 1, -i, s.tokens[t], s.logprobs[t], s.temperature, s.tokens[:t])
        for i, s in enumerate(segments)
        for t in np.flatnonzero(s.mask)
    ]
    assert sorted(target for batch in batches for target in unpack(batch)) == sorted(expected)
    assert all(batch.tokens.shape == (rows, ROW) for batch in batches)


def reply(prompt, sampled):
    segment = Segment([], [], [])
    segment.extend(prompt, sampled, [0.0] * len(sampled))
    return Sample(segment, 1.0)


def test_a_stop_token_that_equals_the_padding_is_trained_and_an_observation_is_not():
    sample = reply([5, 0], [7, 0])
    sample.segment.extend([8, 0], [0], [0.0])
    (batch,) = pack([sample], ROW, 1)
    assert [(token, context) for _, _, token, _, _, context in unpack(batch)] == [
        (7, [5, 0]),
        (0, [5, 0, 7]),
        (0, [5, 0, 7, 0, 8, 0]),
    ]


def test_a_group_shares_one_copy_of_its_prompt():
    (batch,) = pack([reply([1] * 9, [i, i]) for i in range(4)], ROW, 1)
    assert np.count_nonzero(batch.segments) == 8 + 4 * 2


def test_an_episode_longer_than_a_row_names_the_setting():
    with pytest.raises(UserError, match=r"grpo\.row_tokens is 16"):
        pack([reply([1] * ROW, [2, 3])], ROW, 1)


def test_the_last_microbatch_is_as_short_as_its_rows_allow_and_they_are_evenly_filled():
    lengths = [2000] * 8 + [300] * 16
    batches = pack([reply([i], [1] * n) for i, n in enumerate(lengths)], 2048, 8)
    assert [batch.tokens.shape for batch in batches] == [(8, 2048), (8, 1024)]
    assert np.count_nonzero(batches[1].segments, axis=1).tolist() == [600] * 8
