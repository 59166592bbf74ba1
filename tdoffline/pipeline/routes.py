"""The HTTP interface.

The routes that answer for states check their bodies and write their JSON themselves, with
Pydantic's compiled core. Leaving that to FastAPI would cost several times what the answer does.
"""

from importlib.metadata import version
from typing import Any, TypeVar

import prometheus_client
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp

from tdoffline.core.errors import DataError
from tdoffline.pipeline import messages
from tdoffline.pipeline.gate import OPEN_PATHS, Gate
from tdoffline.pipeline.messages import MOST_BYTES, ManyStates, OneState
from tdoffline.pipeline.metrics import Metrics
from tdoffline.pipeline.service import Served, Service

Body = TypeVar("Body", bound=BaseModel)

_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "The Host header is not a loopback name, and the server has no token.",
    413: f"The body is over {MOST_BYTES:,} bytes.",
    422: "The body is not as described.",
    503: "There is no model yet.",
}


def application(service: Service, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="tdoffline",
        summary="Actions and values from a tabular model.",
        version=version("tdoffline"),
        redoc_url=None,
        redirect_slashes=False,
        responses=_refusals(401, 403),
    )
    metrics = Metrics(service)
    _add_answers(app, service)
    _add_status(app, service, metrics)
    if token:
        _describe_token(app.openapi())
    return Gate(app, token, metrics)


def _add_answers(app: FastAPI, service: Service) -> None:
    def answer(served: Served, states: list[Any]) -> list[dict[str, Any]]:
        try:
            return service.answer(served, states)
        except DataError as error:
            raise HTTPException(422, str(error)) from error

    @app.post("/predict", **_exchanging(OneState, messages.OneAnswer))
    async def predict(request: Request) -> Response:
        """The action and the value for one state. A stochastic policy is sampled."""
        body, served = await _read(request, OneState), _served(service)
        return _json({**answer(served, [body.state])[0], "model": served.id})

    @app.post("/predict/batch", **_exchanging(ManyStates, messages.ManyAnswers))
    async def predict_batch(request: Request) -> Response:
        """The action and the value for each of several states, all from one model."""
        body, served = await _read(request, ManyStates), _served(service)
        return _json({"model": served.id, "answers": answer(served, body.states)})


def _add_status(app: FastAPI, service: Service, metrics: Metrics) -> None:
    @app.get("/model", response_model=messages.Description, responses=_refusals(503))
    async def model() -> dict[str, Any]:
        """What the model in force is, and what its states consist of."""
        return _served(service).description

    @app.get("/health", responses={503: {"model": messages.Health}})
    async def health(request: Request, response: Response) -> messages.Health:
        """Whether a model is serving, and whether the last attempt to relearn failed."""
        served, problem = service.served, service.problem
        response.status_code = 200 if served else 503
        return messages.Health(
            status="waiting" if not served else "ok" if problem is None else "degraded",
            model=served.id if served else None,
            problem=problem if request.scope["trusted"] else None,
        )

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Counts of requests, states and swaps, in Prometheus' text format."""
        text = prometheus_client.generate_latest(metrics)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


def _served(service: Service) -> Served:
    if (served := service.served) is None:
        raise HTTPException(503, "There is no model yet. See /health.")
    return served


async def _read(request: Request, kind: type[Body]) -> Body:
    """Counts the bytes as they come, since a body need not declare its length."""
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"{_REFUSALS[413]} Send smaller batches.")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = str(first["loc"][0])[:80] if first["loc"] else "The body"
        raise HTTPException(422, f"{place}: {first['msg']}. See /docs.") from error


def _json(content: object) -> Response:
    text = to_json(content, bytes_mode="hex", inf_nan_mode="null")
    return Response(text, media_type="application/json")


def _exchanging(body: type[BaseModel], answer: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {
        "response_model": answer,
        "responses": _refusals(413, 422, 503),
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {s: {"model": messages.Refusal, "description": _REFUSALS[s]} for s in statuses}


def _describe_token(schema: dict[str, Any]) -> None:
    """Gives the OpenAPI page its Authorize button."""
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path in schema["paths"].keys() - OPEN_PATHS:
        for operation in schema["paths"][path].values():
            operation["security"] = [{"token": []}]
