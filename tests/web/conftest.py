import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import httpx2
import pytest
from web.served import SMALL_MODEL, Planted, film

from pleura.inference.model_file import ModelFile
from pleura.web.access import Access
from pleura.web.app import create_app
from pleura.web.limits import Limits
from pleura.web.reviews import Reviews
from pleura.web.scoring import Scorer
from pleura.web.server import listen, server_for


@pytest.fixture(scope="session")
def scorer(tmp_path_factory):
    """The small model is the default. Beside it are `one-label`, made from it, and `planted`."""
    folder = tmp_path_factory.mktemp("models")
    small = ModelFile.open(SMALL_MODEL)
    exclusive = replace(small.calibration, exclusive=True, reliable=[True] * 3)
    replace(small, name="one-label", classes=["Hole", "normal", "Spot"], calibration=exclusive).save(
        folder / "a"
    )
    replace(small, name="planted").save(folder / "b")
    (folder / "neighbour.png").write_bytes(film(99, "Spot"))
    with closing(Scorer(map(str, [SMALL_MODEL, folder / "a", folder / "b"]))) as scorer:
        scorer._models["planted"] = Planted(scorer.files["planted"], folder / "neighbour.png")
        yield scorer


@pytest.fixture
def serve(scorer, tmp_path_factory):
    """Starts a server on loopback, and returns its client. The servers of one test share their reviews."""
    reviews_file = tmp_path_factory.mktemp("reviews") / "reviews.sqlite"

    @contextmanager
    def running(access, limits, port):
        scratch = tmp_path_factory.mktemp("uploads")
        with listen("127.0.0.1", port) as listener, closing(Reviews(reviews_file)) as reviews:
            server = server_for(create_app(scorer, reviews, scratch, access, limits))
            port = listener.getsockname()[1]
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()

            def stop():
                server.should_exit = True
                thread.join()

            address = f"http://127.0.0.1:{port}"
            with httpx2.Client(base_url=address, timeout=120, trust_env=False, verify=False) as client:
                client.scratch, client.port, client.stop = scratch, port, stop
                yield client
            stop()

    with ExitStack() as servers:
        yield lambda token=None, port=0, **limits: servers.enter_context(
            running(Access(token=token), Limits(**limits), port)
        )


@pytest.fixture
def client(serve):
    return serve()
