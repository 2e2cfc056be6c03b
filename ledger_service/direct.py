"""A short cut past FastAPI's solver of dependencies, which costs more than a whole check."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError


class DirectRoute(APIRoute):
    """For an async endpoint that takes `request` and `body`, and returns a `Response`.

    FastAPI still describes it, and still answers every request that is not plainly valid.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, endpoint = super().get_route_handler(), self.endpoint
        parse = get_type_hints(endpoint)["body"].model_validate_json

        async def handle(request: Request) -> Response:
            if (b"content-type", b"application/json") not in request.scope["headers"]:
                return await usual(request)
            try:
                body = parse(await request.body())
            except ValidationError:
                return await usual(request)
            response: Response = await endpoint(request, body)
            return response

        return handle
