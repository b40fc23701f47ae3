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
    if not re.fullmatch(r"[!-~]{12,1000}", value):
        raise ValueError(
            "a token is 12 to 1,000 printable ASCII characters, with no spaces. "
            "`openssl rand -hex 24` makes one"
        )
    return value


def _redis_url(value: str) -> str:
    """A parser would end the host at such a character, and quote the password's start as a bad port."""
    try:
        parts = urlsplit(value)
        _ = parts.port
    except ValueError:
        parts = None
    # Only an option's value, as in ?password=, may have an @ after the host.
    if parts is None or (
        parts.scheme != "unix" and re.search(r"://[^/?#]*(/[^?]*|\?[^=]*|.*#.*)@[^@]*$", value)
    ):
        raise ValueError(
            "it is written redis://USER:PASSWORD@HOST:PORT, and in a password / is %2F, # is %23 and ? is %3F"
        )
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


def routed(target: str) -> tuple[list[str], str]:
    """The patterns and the URL of `plant-*,boiler=URL`. A bare URL takes every stream."""
    found = re.fullmatch(r"([\w.*?,-]+)=(.*)", target)
    return (found[1].split(","), found[2]) if found else (["*"], target)


def _webhook(value: str) -> str:
    _web_url(routed(value)[1])
    return value


def _secret(value: str) -> str:
    from anabranch_connectors.notifying.webhooks import signing_key

    signing_key(value)
    return value


Token = Annotated[str, AfterValidator(_token)]
RedisUrl = Annotated[str, AfterValidator(_redis_url)]
Secret = Annotated[str, AfterValidator(_secret)]
PublicUrl = Annotated[str, AfterValidator(_public_url)]
Origins = Annotated[list[Annotated[str, AfterValidator(_origin)]], NoDecode, BeforeValidator(_words)]
Webhooks = Annotated[list[Annotated[str, AfterValidator(_webhook)]], NoDecode, BeforeValidator(_words)]
Folders = Annotated[list[DirectoryPath], NoDecode, BeforeValidator(_paths)]
Words = Annotated[list[str], NoDecode, BeforeValidator(_words)]
ClientOptions = Annotated[dict[str, str], NoDecode, BeforeValidator(client_options)]
