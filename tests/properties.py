"""The same examples in every run, on every machine."""

from hypothesis import HealthCheck, settings

seeded = settings(deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
