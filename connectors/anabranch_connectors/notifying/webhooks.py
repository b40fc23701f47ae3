"""One signed call to a webhook, in the Standard Webhooks format."""

import base64
import hmac
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from anabranch_connectors.notifying.failure import Failure

SECRET_PREFIX = "whsec_"
TIMEOUT_SECONDS = 10


def signing_key(secret: str) -> bytes:
    """Raises ValueError unless the secret has the standard's form, since its libraries read no other."""
    with suppress(ValueError):
        if secret.startswith(SECRET_PREFIX) and (
            key := base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
        ):
            return key
    raise ValueError(
        f"a secret is {SECRET_PREFIX} and then a key in base64: whsec_$(openssl rand -base64 24)"
    )


def signature(secret: str, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(signing_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def call_webhook(client: httpx.Client, url: str, secret: str, message_id: str, body: bytes) -> Failure | None:
    """Returns None once delivered. Redirects are not followed."""
    timestamp = int(time.time())
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature(secret, message_id, timestamp, body),
    }
    try:
        # Streamed, so that the answer's body is never read, however long it is.
        with client.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            if response.is_success:
                return None
    except httpx.HTTPError as error:
        return Failure(type(error).__name__)
    return Failure.of_status(response.status_code, _seconds_until(response.headers.get("retry-after", "")))


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
