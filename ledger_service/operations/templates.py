"""Finds the route that a request is for, before the application has seen it."""

from collections.abc import Callable, Iterator

from fastapi import FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.types import Scope


class Templates:
    def __init__(
        self, app: FastAPI, wanted: Callable[[RouteContext], bool] = lambda _: True
    ) -> None:
        self._fixed: set[tuple[str, str]] = set()
        self._variable = []
        for method, route in _operations(app):
            if not wanted(route):
                continue
            if route.param_convertors:
                self._variable.append((method, route.path_regex, str(route.path_format)))
            else:
                self._fixed.add((method, str(route.path)))

    def find(self, scope: Scope) -> str | None:
        """Such as /studies/{study}, which holds nothing that the caller wrote."""
        method: str = scope["method"]
        path: str = scope["path"]
        if (method, path) in self._fixed:
            return path
        for own_method, pattern, template in self._variable:
            if method == own_method and pattern.match(path):
                return template
        return None


def _operations(app: FastAPI) -> Iterator[tuple[str, RouteContext]]:
    for route in iter_route_contexts(app.routes):
        for method in route.methods or ():
            yield method, route
