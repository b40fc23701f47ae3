"""The private Redis or Valkey server of `anabranch serve`."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

from anabranch import InputError
from anabranch_connectors.store.server import OLDEST_VERSION

_MAX_SOCKET_PATH = 100  # the smallest limit, macOS's, is 104 bytes
_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "aof-use-rdb-preamble": "no",  # Every server reads commands, but only some read another's snapshots.
    "save": "",
    "auto-aof-rewrite-min-size": "256mb",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
    "logfile": "server.log",
}


def server_program(folder: Path) -> str:
    """The first on PATH that can open this folder, or else conda-forge's Valkey, which is fetched once."""
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and _can_open(found, name, folder):
            return found
    prefix = user_cache_path("anabranch") / "valkey"
    fetched = prefix / "bin" / "valkey-server"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    from filelock import FileLock

    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / "complete").exists():
            print(f"Fetching Valkey from conda-forge into {prefix}. This happens once.", file=sys.stderr)
            _fetch(prefix)
            (prefix / "complete").touch()
    return str(fetched)


def _can_open(program: str, name: str, folder: Path) -> bool:
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if not (version := re.search(r" v=(\d+)", said)) or int(version[1]) < OLDEST_VERSION:
        return False
    # Under this name the same program only checks a snapshot.
    checker = name.replace("server", "check-rdb")
    return not any(
        subprocess.run([checker, snapshot], executable=program, capture_output=True).returncode
        for snapshot in filter(_is_snapshot, folder.glob("**/appendonly.aof*"))
    )


def _is_snapshot(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6).startswith((b"REDIS", b"VALKEY"))


def _fetch(prefix: Path) -> None:
    import asyncio

    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], ["valkey-server>=8"], virtual_packages=machine)
        await rattler.install(packages, prefix, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise InputError(
            f"Valkey could not be fetched from conda-forge ({error}). Install valkey-server or redis-server "
            f"with your package manager, or pass --redis URL. It must be "
            f"of version {OLDEST_VERSION} or later, and no older than the one that made the data folder."
        ) from None


@contextmanager
def embedded_server(data_dir: Path) -> Iterator[tuple[list[str], str]]:
    """The command that runs the server on a socket in the data folder, and its URL."""
    folder = data_dir.resolve() / "redis"
    folder.mkdir(mode=0o700, exist_ok=True)
    command = [server_program(folder), "--dir", str(folder), "--unixsocket", "socket"]
    for name, value in _OPTIONS.items():
        command += [f"--{name}", value]
    if len(bytes(folder / "socket")) <= _MAX_SOCKET_PATH:
        yield command, f"unix://{quote(str(folder / 'socket'))}"
        return
    with tempfile.TemporaryDirectory(prefix="anabranch-") as short:
        (Path(short) / "redis").symlink_to(folder)
        yield command, f"unix://{quote(short)}/redis/socket"
