"""Programs and data that some tests need, and what happens when they are absent."""

import os
import shutil
from pathlib import Path

import pytest

from testbed.data import data_folder


def program(name) -> str:
    """The program's path. Without it the test is skipped, or fails in CI."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def real_data(relative_path) -> Path:
    """A public data file. Such files are not in the repository, so without it the test is skipped."""
    path = data_folder() / relative_path
    if not path.exists():
        pytest.skip(f"{relative_path} is not under ANABRANCH_TEST_DATA ({data_folder()})")
    return path
