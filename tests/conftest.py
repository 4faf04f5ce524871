import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from asched.sim import Simulation

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("thorough", derandomize=False, max_examples=1000, phases=[Phase.generate], **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(params=["memory", "sqlite"])
def medium(request):
    return request.param


@pytest.fixture
def store(medium, tmp_path):
    """A store's address. The `sim` fixture opens it for real or simulates it, as `medium` says."""
    return str(tmp_path / "jobs.db")


@pytest.fixture
def sim(request):
    return Simulation(real_stores="medium" in request.fixturenames and request.getfixturevalue("medium") != "memory")
