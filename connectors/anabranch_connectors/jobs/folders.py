"""Where jobs' files are, which other folders jobs may read, and whether a file is still the one checked."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from anabranch.errors import InputError
from anabranch_connectors.disk import sync
from anabranch_connectors.jobs.request import InputFile


class JobFolders:
    """Each attempt writes to a folder of its own, so a worker that has lost its lease spoils nothing."""

    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir.absolute() / "jobs"

    def of(self, job_id: str) -> Path:
        return self._root / job_id

    def results(self, job_id: str, fence: int) -> Path:
        return self.of(job_id) / f"attempt-{fence}"

    def size(self) -> int:
        """The bytes of all jobs' files. A result that is also another job's input counts once."""
        sizes = {}
        for parent, _, names in os.walk(self._root):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{parent}/{name}")
                    sizes[status.st_ino] = status.st_size
        return sum(sizes.values())


class AllowedFolders:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = [folder.resolve() for folder in folders]

    def find(self, name: str) -> Path:
        """The real path of a name that starts at an allowed folder, or is a full path into one.

        A name outside them gets the same answer whether or not it exists.
        """
        if not self.folders:
            raise InputError(
                f'"{name}" names a file on the server, but no folder is allowed there. '
                "Upload the file, or start the service with --allow-folder."
            )
        for folder in self.folders:
            path = Path(os.path.realpath(folder / name))
            if self._holds(path) and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
                if not all(self._holds(part) for part in _parts(path)):
                    raise InputError(f'"{name}" holds a link that leads out of the allowed folders.')
                return path
        raise InputError(f'"{name}" is not in an allowed folder. Upload it, or name a file that is.')

    def names(self, suffixes: Collection[str], most: int) -> list[str]:
        """Names that `find` takes, of files with these endings."""
        found: list[str] = []
        for folder in self.folders:
            for parent, subfolders, files in os.walk(folder):
                for path in (Path(parent, name) for name in sorted([*files, *subfolders])):
                    known = path.name.lower().endswith(tuple(suffixes))
                    if known and str(path).isprintable() and self._holds(path):
                        found.append(str(path if len(self.folders) > 1 else path.relative_to(folder)))
                    if len(found) == most:
                        return found
                subfolders[:] = sorted(s for s in subfolders if not s.lower().endswith(tuple(suffixes)))
        return found

    def _holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self.folders)


def stamped(path: Path, job_folder: Path | None = None) -> InputFile:
    """A file as it is now. One in `job_folder` is named from there, and needs no stamp: it is ours."""
    if job_folder is not None:
        return InputFile(path=str(path.relative_to(job_folder)), stamp="")
    try:
        return InputFile(path=str(path.absolute()), stamp=_stamp(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def unchanged(file: InputFile, job_folder: Path) -> Path:
    """The file's path. A file or link put in its place since it was checked is refused."""
    path = job_folder / file.path
    if not path.exists() or (file.stamp and file.stamp != stamped(path).stamp):
        raise InputError(f"{path.name} has changed or gone since the job was requested. Request it again.")
    return path


def _stamp(path: Path) -> str:
    digest = hashlib.sha256()
    for part in sorted(_parts(path)):
        status = part.stat()
        digest.update(repr((os.path.realpath(part), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]


def _parts(path: Path) -> Iterator[Path]:
    """A file, or all that is in a folder such as a Zarr store."""
    yield path
    for parent, subfolders, files in os.walk(path):
        for part in (Path(parent, name) for name in [*subfolders, *files]):
            if part.is_symlink() and part.is_dir():
                raise InputError(f"{path.name} holds {part.name}, a link to a folder. Copy that folder in.")
            yield part


def flush(folder: Path) -> None:
    """Puts a folder and all in it on the disk, so that what is acknowledged outlives a power cut."""
    for path in (*folder.rglob("*"), folder, folder.parent):
        sync(path)
