"""Group-relative policy optimisation: advantages, packing, the loss and the learner."""

from jaxplay.grpo.learner import Learner
from jaxplay.grpo.settings import GrpoConfig
