"""A real disk that is small enough to fill."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

_AS_ROOT = ["sudo", "-n"] if os.geteuid() else []


def _mount(folder, options):
    command = [*_AS_ROOT, "mount", "-t", "tmpfs", "-o", f"{options},uid={os.geteuid()}", "none", folder]
    subprocess.run(command, check=True, capture_output=True)


def _unmount(folder):
    subprocess.run([*_AS_ROOT, "umount", "--lazy", folder], check=True)


@cache
def can_mount():
    with TemporaryDirectory() as folder, suppress(OSError, subprocess.CalledProcessError):
        _mount(folder, "size=1m")
        _unmount(folder)
        return True
    return False


class Disk:
    def __init__(self, folder: Path):
        self.folder = folder

    @contextmanager
    def full(self):
        path = self.folder / "ballast"
        with path.open("wb", buffering=0) as ballast, suppress(OSError):
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(self.folder).free - 2**23)
            ballast.seek(0, os.SEEK_END)
            while True:
                ballast.write(bytes(2**16))
        try:
            yield
        finally:
            path.unlink()

    def make_read_only(self):
        _mount(self.folder, "remount,ro")


@contextmanager
def small_disk(folder: Path):
    """Mounts it at `folder`. Where that is not allowed, the test is skipped."""
    if not can_mount():
        pytest.skip("mounting a small disk needs root")
    folder.mkdir(parents=True, exist_ok=True)
    _mount(folder, "size=384m,mode=700")
    try:
        yield Disk(folder)
    finally:
        _unmount(folder)
