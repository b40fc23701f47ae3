"""The OpenAPI description of a job request, made from the analyses' declarations."""

from typing import Any

from fastapi import FastAPI

from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.request import JobRequest


def describe_requests(app: FastAPI) -> None:
    """The analyses load when the description is first asked for, so that the service starts sooner."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["paths"]["/api/v1/jobs"]["post"].update(_request_body())
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _request_body() -> dict[str, Any]:
    """The route reads its own body, which has two forms, so FastAPI cannot describe it."""
    shared = JobRequest.model_json_schema()

    def variant(title: str, **properties: Any) -> dict[str, Any]:
        return shared | {"title": title, "properties": shared["properties"] | properties}

    analyses = []
    for name in ANALYSES:
        analysis = load_analysis(name)
        example = shared["properties"]["example"] | {"enum": [*analysis.examples, None]}
        options = analysis.options.model_json_schema()
        analyses.append(variant(name, analysis={"const": name}, example=example, options=options))
    uploads = {"type": "array", "items": {"type": "string", "format": "binary"}}
    form = variant(
        "upload",
        analysis={"type": "string", "enum": list(ANALYSES)},
        files=uploads,
        reference=uploads,
        options={"type": "string", "description": "A JSON object.", "default": "{}"},
    )
    first = next(iter(ANALYSES))
    sample = {"analysis": first, "example": next(iter(load_analysis(first).examples))}
    content = {
        "application/json": {"schema": {"oneOf": analyses}, "example": sample},
        "multipart/form-data": {"schema": form},
    }
    return {"requestBody": {"required": True, "content": content}}
