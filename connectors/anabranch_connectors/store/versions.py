"""The version of all that is stored, in Redis and in the data folder."""

from pathlib import Path

from anabranch import InputError

FORMAT = 1


def check_format(found: bytes | None, place: str) -> None:
    if found is not None and found.strip() != b"%d" % FORMAT:
        raise InputError(
            f"{place} holds data in format {found.strip()[:20].decode(errors='replace')}, but this version "
            f"of Anabranch reads format {FORMAT}. Nothing was changed. Upgrade it, or use other storage."
        )


def check_folder(folder: Path) -> None:
    """Makes the data folder, for its owner alone, unless it exists."""
    mark = folder / "format"
    try:
        if mark.exists():
            check_format(mark.read_bytes() or None, f"The data folder {folder}")
        else:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.write_text(f"{FORMAT}\n")
    except OSError as error:
        raise InputError(
            f"The data folder {folder} cannot be used: {error.strerror}. Choose another with --data-dir."
        ) from None
