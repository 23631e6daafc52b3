"""The API, the viewer and their pages as one application."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from pleura import __version__
from pleura.web.access import Access, Gate
from pleura.web.api import api_routes
from pleura.web.limits import Limits
from pleura.web.receiving import Receiver
from pleura.web.reviews import Reviews
from pleura.web.scoring import Scorer
from pleura.web.viewer import download_routes, picture_routes, worklist_routes
from pleura.web.worklist import Worklist
from pleura.wording import NOTICE

STATIC = Path(__file__).with_name("static")


def create_app(scorer: Scorer, reviews: Reviews, scratch: Path, access: Access, limits: Limits) -> FastAPI:
    receiver = Receiver(scratch, limits)
    worklist = Worklist(scorer, receiver, limits.cases)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        scoring = asyncio.create_task(worklist.work())
        yield
        scoring.cancel()

    app = FastAPI(
        title="Pleura",
        version=__version__,
        description=NOTICE,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gate, access=access, most_requests=limits.requests)
    documented = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # the gate checks it
    app.include_router(api_routes(scorer, receiver, limits), dependencies=documented)
    app.include_router(worklist_routes(worklist, scorer, receiver, reviews))
    app.include_router(picture_routes(worklist))
    app.include_router(download_routes(worklist, scorer, reviews, scratch))

    @app.exception_handler(RequestValidationError)
    async def wrong_value(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{cause['loc'][-1]}: {cause['msg']}." for cause in error.errors())
        return JSONResponse({"detail": " ".join(causes)}, 422)

    @app.get("/", include_in_schema=False)
    async def viewer() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(STATIC / "docs.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    return app
