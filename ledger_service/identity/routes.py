from fastapi import APIRouter

from ledger_service.identity import access_routes, log_routes, login_routes

router = APIRouter()
for _part in (login_routes, access_routes, log_routes):
    router.include_router(_part.router)
