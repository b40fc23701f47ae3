"""Refuses a query parameter that a route does not know. Its answer would only look filtered."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fastapi import Request
from fastapi.dependencies.utils import get_dependant, get_flat_params
from fastapi.params import Cookie, Header, Path

from anabranch import InputError


async def refuse_unknown_parameters(request: Request) -> None:
    if request.query_params:
        known = _known(request.scope["endpoint"], "".join(f"/{{{name}}}" for name in request.path_params))
        if unknown := [name for name in request.query_params if name not in known]:
            takes = ", ".join(sorted(known)) or "none"
            raise InputError(f"This route has no parameter {unknown[0][:60]!r}. It takes: {takes}.")


@cache
def _known(endpoint: Callable[..., Any], path: str) -> frozenset[str]:
    parameters = get_flat_params(get_dependant(path=path, call=endpoint))
    # The fields of a model of parameters are not marked as Query.
    return frozenset(
        one.alias for one in parameters if not isinstance(one.field_info, Path | Header | Cookie)
    )
