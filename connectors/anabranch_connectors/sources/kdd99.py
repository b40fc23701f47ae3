"""The KDD Cup 1999 network data: a checked download of its 10% file."""

import hashlib
import tempfile
from pathlib import Path

from anabranch.errors import InputError

URLS = (
    "https://ndownloader.figshare.com/files/5976042",  # scikit-learn's copy
    "https://kdd.ics.uci.edu/databases/kddcup99/kddcup.data_10_percent.gz",
)
SHA256 = "8045aca0d84e70e622d1148d7df782496f6333bf6eb979a1b0837c42a9fd9561"
MOST_BYTES = 8 << 20


def cached_path() -> Path:
    """Where `download` keeps the file. It exists only once it is whole and checked."""
    from platformdirs import user_cache_path

    return user_cache_path("anabranch") / "kddcup.data_10_percent.gz"


def download(path: Path, urls: tuple[str, ...] = URLS, sha256: str = SHA256) -> Path:
    """Fetches the file from the first host that has it right, unless it is there already."""
    import httpx

    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    failures = []
    for url in urls:
        data = b""
        try:
            with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
                for chunk in response.raise_for_status().iter_raw():
                    data += chunk
                    if len(data) > MOST_BYTES:
                        break
        except httpx.HTTPError as error:
            failures.append(f"{url}: {str(error).splitlines()[0] if str(error) else type(error).__name__}")
            continue
        if hashlib.sha256(data).hexdigest() != sha256:
            failures.append(f"{url}: the file has the wrong SHA-256")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(data)
        return Path(partial.name).replace(path)
    raise InputError(
        f"KDD99 could not be downloaded ({'; '.join(failures)}). "
        f"Fetch {path.name} another way, and pass it with --format kdd99."
    )
