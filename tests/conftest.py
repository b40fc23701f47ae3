import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def browser():
    from testbed.browser import chromium  # The smoke test runs without Playwright.

    with chromium() as launched:
        yield launched
