"""How a deployment's settings are read and checked. No message repeats a value: it may be a secret."""

import ipaddress
import os
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, DirectoryPath
from pydantic_settings import NoDecode


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _words(value: Any) -> Any:
    """The environment gives a list with spaces between its items."""
    return value.split() if isinstance(value, str) else value


def _paths(value: Any) -> Any:
    """The environment gives them like PATH."""
    return value.split(os.pathsep) if isinstance(value, str) else value


def client_options(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs = [item.partition("=") for item in _words(value)]
    if not all(key and sign for key, sign, _ in pairs):
        raise ValueError("each of Kafka's client options is written KEY=VALUE")
    return {key: option for key, _, option in pairs}


def _token(value: str) -> str:
    if not re.fullmatch(r"[!-~]{1,1000}", value):
        raise ValueError("a token is up to 1,000 printable ASCII characters, with no spaces")
    return value


def _web_url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in value:
        raise ValueError("a URL starts with http:// or https:// and a host")
    return value


def _public_url(value: str) -> str:
    parts = urlsplit(_web_url(value))
    if parts.query or parts.fragment or not re.fullmatch(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?", parts.path):
        raise ValueError(
            "after its host it may have only a path of letters, digits, dots, dashes and slashes"
        )
    return value


def _origin(value: str) -> str:
    if not re.fullmatch(r"https?://(\*\.)?[A-Za-z0-9.-]+(:\d+)?/?", value):
        raise ValueError("an origin is a scheme and a host, such as https://grafana.example.org")
    return value.rstrip("/")


def _secret(value: str) -> str:
    from anabranch_connectors.webhooks import signing_key

    try:
        signing_key(value)
    except ValueError:
        raise ValueError("what follows whsec_ must be base64") from None
    return value


Token = Annotated[str, AfterValidator(_token)]
Secret = Annotated[str, AfterValidator(_secret)]
WebUrl = Annotated[str, AfterValidator(_web_url)]
PublicUrl = Annotated[str, AfterValidator(_public_url)]
Origins = Annotated[list[Annotated[str, AfterValidator(_origin)]], NoDecode, BeforeValidator(_words)]
WebUrls = Annotated[list[WebUrl], NoDecode, BeforeValidator(_words)]
Folders = Annotated[list[DirectoryPath], NoDecode, BeforeValidator(_paths)]
HostNames = Annotated[list[str], NoDecode, BeforeValidator(_words)]
ClientOptions = Annotated[dict[str, str], NoDecode, BeforeValidator(client_options)]
