"""Runs the application until it is told to stop."""

import errno
import logging
import signal
import socket
import threading
import warnings
import webbrowser
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI

from pleura.errors import PleuraError
from pleura.progress import say
from pleura.web.access import Access, is_loopback
from pleura.web.app import create_app
from pleura.web.limits import Limits
from pleura.web.reviews import Reviews, default_file
from pleura.web.scoring import Scorer
from pleura.web.scratch import scratch_folder
from pleura.wording import NOTICE

USUAL_PORT = 8000
MOST_CONNECTIONS = 512


def run(
    access: Access,
    port: int | None,
    models: Sequence[str],
    reviews_file: Path | None,
    *,
    browser: bool,
    full_precision: bool,
) -> None:
    with (
        listen(access.host, port) as listener,
        closing(Scorer(models, full_precision=full_precision)) as scorer,
        closing(Reviews(reviews_file or default_file())) as reviews,
        scratch_folder() as scratch,
    ):
        server = server_for(create_app(scorer, reviews, scratch, access, Limits()))
        # uvicorn raises each signal again after its shutdown, which would skip the removal of the uploads.
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, server.handle_exit)
        logging.disable()  # libraries log file names and DICOM values
        warnings.simplefilter("ignore")

        address = address_of(access, listener.getsockname()[1])
        say(f"Viewer:  {address}/" + (f"#token={quote(access.token, safe='')}" if access.token else ""))
        say(f"API:     {address}/docs")
        say(f"Reviews: {reviews.file}")
        if not is_loopback(access.host):
            say("Nothing is encrypted. Outside a trusted network, use an SSH tunnel or a TLS proxy.")
        say(f"{NOTICE} Ctrl+C stops the server and deletes the uploads.")
        if browser and not access.token:  # other users could read a token in the browser's command line
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run([listener])


def server_for(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
    )


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port: the usual one, or any if that is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise PleuraError(f"Cannot listen on {host}: {error.strerror}") from error
        if port is not None:
            raise PleuraError(f"Port {port} is in use. Choose another with --port.") from error
        return listen(host, 0)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio leaves it off on such a socket
    return listener


def address_of(access: Access, port: int) -> str:
    host = socket.gethostname() if access.binds_everywhere else access.host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
