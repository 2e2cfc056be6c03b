"""A short cut past FastAPI's router and dependencies, which cost as much as a check."""

from functools import cached_property
from typing import get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError


class DirectRoute(APIRoute):
    """For an async endpoint that takes `request` and `body`, and returns a `Response`.

    The gate calls it directly. FastAPI describes it, and answers all that is not plainly valid.
    """

    @cached_property
    def _model(self) -> type[BaseModel]:
        model: type[BaseModel] = get_type_hints(self.endpoint)["body"]
        return model

    async def answer_if_valid(self, request: Request, json: bytes) -> Response | None:
        try:
            body = self._model.model_validate_json(json)
        except ValidationError:
            return None
        response: Response = await self.endpoint(request, body)
        return response
