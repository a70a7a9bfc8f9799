"""Warns when a run's groups give it nothing to learn from."""

import logging
from collections.abc import Sequence

from jaxplay.episodes import Group
from jaxplay.grpo.advantages import advantages

FLAT_UPDATES = 5  # In a row, before a warning.

_logger = logging.getLogger(__name__)


class AdvantageWatch:
    def __init__(self) -> None:
        self._flat_in_a_row, self._warned = 0, set[str]()

    def check(self, step: int, groups: Sequence[Group]) -> None:
        able = {group.role for group in groups if group.baseline == "none" or len(group.episodes) > 1}
        for group in groups:
            if group.episodes and group.role not in able | self._warned:
                self._warned.add(group.role)
                _logger.warning(
                    "Step %d: every group of the role %r has one episode, so every advantage is 0. The baseline %r "
                    "needs two episodes or more in a group. Play each item several times, or use the baseline 'none'.",
                    *(step, group.role, group.baseline),
                )
        flat = not any(group.weight * advantage for group in groups for _, advantage in advantages(group))
        self._flat_in_a_row = (self._flat_in_a_row + 1) * flat
        if self._flat_in_a_row == FLAT_UPDATES:
            _logger.warning(
                "Step %d: nothing is being learned. In %d updates in a row, all episodes of a group had the same "
                "reward, so every advantage was 0. Read some under episodes/, then change the tasks or the reward.",
                *(step, FLAT_UPDATES),
            )
