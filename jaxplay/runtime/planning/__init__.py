"""Will a run fit on a device? A quick estimate, the sizes that follow from it, and the TPU compiler's answer."""

from jaxplay.runtime.planning.fitting import Plan, fit, smallest_slice, this_hardware
from jaxplay.runtime.planning.memory import Extras
