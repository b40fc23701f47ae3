"""The version of all that is stored, in Redis and in the data folder."""

from pathlib import Path

from anabranch import InputError

FORMAT = 2


def check_format(found: bytes | None, place: str) -> int | None:
    """The version that was found, unless it is none that this release reads."""
    if found is not None and found.strip() not in [b"%d" % version for version in range(1, FORMAT + 1)]:
        raise InputError(
            f"{place} holds data in format {found.strip()[:20].decode(errors='replace')}, but this version "
            f"of Anabranch reads formats up to {FORMAT}. Nothing was changed. "
            "Upgrade it, or use other storage."
        )
    return None if found is None else int(found)


def check_folder(folder: Path) -> None:
    """Makes the data folder, for its owner alone, unless it exists."""
    mark = folder / "format"
    try:
        # The files of every earlier format are read as they are.
        if (
            not mark.exists()
            or check_format(mark.read_bytes() or None, f"The data folder {folder}") != FORMAT
        ):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.write_text(f"{FORMAT}\n")
    except OSError as error:
        raise InputError(
            f"The data folder {folder} cannot be used: {error.strerror}. Choose another with --data-dir."
        ) from None
