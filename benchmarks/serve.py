"""`pleura serve` on loopback, beside `pleura predict` and a bare prediction. Linux only.

python benchmarks/serve.py [FOLDER_OF_FILMS]

Without a folder, the film is the sample as a 1024-px PNG. The clients run on the server's cores.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2
from timing import timed

import pleura
from pleura.imaging.discovery import image_files
from pleura.reports.overlays import film_picture

CLIENTS = 16
CROWD = 256
HEAD = b'--film\r\nContent-Disposition: form-data; name="files"; filename="film"\r\n\r\n'


class Server:
    def __init__(self, pid: int, port: int, films: list[Path]) -> None:
        self.pid, self.port = pid, port
        self.bodies = [HEAD + film.read_bytes() + b"\r\n--film--\r\n" for film in films]

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port)

    def post(self, connection: HTTPConnection, number: int) -> int:
        headers = {"Content-Type": "multipart/form-data; boundary=film"}
        connection.request("POST", "/api/predict", self.bodies[number % len(self.bodies)], headers)
        answer = connection.getresponse()
        if b'"status": "ok"' not in answer.read() and answer.status == 200:
            sys.exit("A film was not scored.")
        return answer.status

    def crowd(self, clients: int, requests: int) -> Counter[int]:
        """Each client sends one film a request, and the next when it has its answer."""
        numbers = iter(range(requests))

        def client(_: int) -> list[int]:
            with closing(self.connect()) as connection:
                return [self.post(connection, number) for number in numbers]

        with ThreadPoolExecutor(clients) as pool:
            return Counter(status for statuses in pool.map(client, range(clients)) for status in statuses)

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def serving(films: list[Path], scratch: Path) -> Iterator[Server]:
    command = [sys.executable, "-m", "pleura", "serve", "--no-browser", "--port", "0"]
    with subprocess.Popen(
        [*command, "--reviews", scratch / "reviews"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Server(process.pid, int(process.stderr.readline().rpartition(":")[2].strip("/\n")), films)
        finally:
            process.terminate()
            process.communicate()


def latency(server: Server, films: list[Path]) -> None:
    model, connection, pairs = pleura.load(), server.connect(), []
    for number in range(60):
        start = time.perf_counter()
        model.examine(films[number % len(films)], "positive", False)
        between = time.perf_counter()
        server.post(connection, number)
        pairs.append((between - start, time.perf_counter() - between))
    bare, served = (1000 * median(times) for times in zip(*pairs[10:], strict=True))
    print(f"One warm film, median of 50: {served:.1f} ms against {bare:.1f} ms bare")
    print(f"  {served / bare:.2f} times as long (target: under 1.5)")


def throughput(server: Server, films: list[Path], count: int, scratch: Path) -> None:
    def predicted(number: int):
        (folder := scratch / str(number)).mkdir()
        for place, film in enumerate(islice(cycle(films), number)):
            (folder / f"{place}{film.suffix}").hardlink_to(film)
        return timed("-m", "pleura", "predict", "--format", "jsonl", folder)

    few, many = predicted(CLIENTS), predicted(CLIENTS + count)
    theirs, their_cpu = count / (many.seconds - few.seconds), many.cpu_seconds - few.cpu_seconds
    start, cpu = time.perf_counter(), server.cpu_seconds()
    statuses = server.crowd(CLIENTS, count)
    ours, our_cpu = statuses[200] / (time.perf_counter() - start), server.cpu_seconds() - cpu
    print(f"{CLIENTS} clients, {count:,} films: {ours:.1f} a second against {theirs:.1f} of `pleura predict`")
    print(f"  {ours / theirs:.0%} of its rate after start-up (target: 80% or more)")
    print(f"  {ours * many.seconds / (CLIENTS + count):.0%} of its rate as a whole process")
    print(f"  CPU time a film: {1000 * our_cpu / count:.1f} ms against {1000 * their_cpu / count:.1f} ms")


def overload(server: Server) -> None:
    print(f"Peak memory so far: {server.peak_megabytes():,.0f} MB")
    for _ in range(2):
        statuses = dict(sorted(server.crowd(CROWD, 4 * CROWD).items()))
        print(f"{CROWD} clients: answers by status {statuses}, peak memory {server.peak_megabytes():,.0f} MB")


def main(folder: Path | None, count: int, scratch: Path) -> None:
    if folder:
        originals = enumerate(image_files(folder)[:50])
        films = [Path(shutil.copy(film, scratch / f"film-{n}{film.suffix}")) for n, film in originals]
    else:
        films = [scratch / "film.png"]
        cv2.imwrite(
            str(films[0]), film_picture(pleura.read(str(files("data_store") / "data/RG1_UNCR.dcm")), 1024)
        )
    with serving(films, scratch) as server:
        server.crowd(CLIENTS, 2 * CLIENTS)
        latency(server, films)
        throughput(server, films, count, scratch)
        overload(server)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("films", type=Path, nargs="?")
    parser.add_argument("--files", type=int, default=800)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.films, options.files, Path(scratch))
