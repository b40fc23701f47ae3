"""The KDD Cup 1999 network data: its column names, and a checked download of its 10% file."""

import hashlib
import tempfile
from pathlib import Path

from anabranch.errors import InputError

NAMES = (
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land", "wrong_fragment",
    "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted",
    "num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds", "is_host_login",
    "is_guest_login", "count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate",
    "srv_rerror_rate", "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate", "dst_host_count",
    "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate", "dst_host_same_src_port_rate",
    "dst_host_srv_diff_host_rate", "dst_host_serror_rate", "dst_host_srv_serror_rate", "dst_host_rerror_rate",
    "dst_host_srv_rerror_rate", "label",
)  # fmt: skip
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
