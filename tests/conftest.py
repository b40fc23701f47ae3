import pytest
from hypothesis import settings

from testbed.browser import chromium

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
