import socket
from contextlib import ExitStack

import pytest
from web.served import added, film, form, until

from pleura.errors import PleuraError
from pleura.web.access import Access

TOKEN = "a-token-for-these-tests"
MULTIPART = {"Content-Type": "multipart/form-data; boundary=x"}
PART = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n'


def begun(client, length):
    """An upload of which only the start has been sent."""
    connection = socket.create_connection(("127.0.0.1", client.port), timeout=60)
    head = f"POST /api/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
    connection.sendall(f"{head}Content-Type: {MULTIPART['Content-Type']}\r\n\r\n".encode() + PART)
    return connection


def test_foreign_hosts_and_origins_are_rejected(client):
    own = f"127.0.0.1:{client.port}"
    for headers, status in [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through a tunnel
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]:
        assert client.get("/api/models", headers=headers).status_code == status, headers
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403


def test_only_loopback_needs_no_token():
    for host in ("127.0.0.1", "localhost", "::1"):
        assert Access(host).is_own("localhost:8000")
    for settings in (
        {"host": "0.0.0.0"},
        {"host": "::"},
        {"host": ""},
        {"host": "192.0.2.1"},
        {"names": ("a.example",)},
    ):
        with pytest.raises(PleuraError, match="needs a token"):
            Access(**settings)
    with pytest.raises(PleuraError, match="16 ASCII characters"):
        Access(token="short")


def test_the_names_of_a_server_for_others():
    everywhere = Access("0.0.0.0", TOKEN, ("Pleura.example",))
    assert all(map(everywhere.is_own, ["192.0.2.1:8000", "pleura.example", socket.gethostname()]))
    assert not everywhere.is_own("other.example")
    assert not Access("192.0.2.1", TOKEN).is_own("192.0.2.2")
    assert not Access().is_own("192.0.2.1")


def test_a_token_guards_every_route_with_data(serve):
    client = serve(token=TOKEN)
    for path in ("health", "models", "viewer/cases", "viewer/downloads/all-labels.csv"):
        assert client.get(f"/api/{path}").status_code == 401
        assert client.get(f"/api/{path}", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    assert client.post("/api/predict", files=form({"a.png": film(1)})).status_code == 401
    assert client.get("/api/models", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_a_stated_length_past_the_limit_is_refused_before_the_body(client):
    with begun(client, 2 * 2**30 + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_limits_on_bytes_and_files(serve):
    client = serve(request_bytes=10_000, request_files=3)
    unstated = client.post("/api/predict", content=iter([PART, bytes(10_000)]), headers=MULTIPART)
    assert (unstated.status_code, unstated.json()) == (
        413,
        {"detail": "A request may hold 10,000 bytes at most."},
    )
    assert client.post("/api/predict", files=form([("a", b"?")] * 3)).status_code == 200
    assert client.post("/api/predict", files=form([("a", b"?")] * 4)).status_code == 413
    assert client.post("/api/predict", files=form({"a/" * 40 + "b": b"?"})).status_code == 400
    assert not list(client.scratch.iterdir())


def test_a_full_worklist_refuses_more_until_it_is_cleared(serve):
    client = serve(stored_bytes=10_000, cases=2)
    added(client, {"a": bytes(6000), "b": b"?"})
    assert client.post("/api/viewer/cases", files=form({"c": bytes(6000)})).status_code == 503
    assert client.post("/api/viewer/cases", files=form({"c": b"?"})).status_code == 413
    client.delete("/api/viewer/cases")
    assert not list(client.scratch.iterdir())
    assert len(added(client, {"c": bytes(9000)})) == 1


def test_wrong_bodies_name_their_fault(client):
    for options, cause in [
        ({"json": {"files": ["a.png"]}}, "multipart/form-data"),
        ({"files": {"file": ("a.png", b"?")}}, "named files"),
        ({"files": form({"a.png": b"?"}), "data": {"model": "planted"}}, "in the query"),
        ({"content": PART + film(1), "headers": MULTIPART}, "ends early"),
        ({"content": b"--x\r\n\x01\x02\r\n\r\n", "headers": MULTIPART}, "malformed"),
    ]:
        answer = client.post("/api/predict", **options)
        assert answer.status_code == 400
        assert cause in answer.json()["detail"]
    assert not list(client.scratch.iterdir())


def test_overload_is_answered_with_503_and_passes(serve):
    client = serve(requests=3)
    with ExitStack() as uploads:
        for _ in range(3):
            uploads.enter_context(begun(client, 10**6))
        until(lambda: len(list(client.scratch.iterdir())) == 3)
        busy = client.post("/api/predict", files=form({"a.png": film(1)}))
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
        assert client.get("/api/health").status_code == 200
    until(lambda: not list(client.scratch.iterdir()) and client.get("/api/models").status_code == 200)


def test_a_stalled_upload_is_given_up(serve):
    client = serve(silent_seconds=0.05)
    with begun(client, 10**6) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
    assert not list(client.scratch.iterdir())


def test_pages_may_load_only_from_their_server(client):
    for path in ("/", "/docs", "/static/js/main.js", "/api/viewer/cases"):
        headers = client.get(path).raise_for_status().headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
