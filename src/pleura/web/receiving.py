"""A multipart body, written to disk as it arrives and held to the limits."""

import asyncio
import re
from itertools import count
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from pleura.web.limits import Limits, size
from pleura.web.scratch import remove
from pleura.web.uploads import Upload

FIELD = b"files"
WRONG_FORM = "Send multipart/form-data with each file in a field named files. Options go in the query."
ESCAPED = re.compile("%22|%0D|%0A")  # how browsers and curl write quotes and line ends in a name
RETRY = {"Retry-After": "1"}


class Receiver:
    """Starlette's own parser would keep a megabyte in memory and a descriptor open for every file."""

    def __init__(self, scratch: Path, limits: Limits) -> None:
        self._scratch, self._limits = scratch, limits
        self._numbers = count()
        self._stored = 0

    async def receive(self, request: Request) -> Upload:
        """The caller discards the upload when it is done with it."""
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind != b"multipart/form-data" or not options.get(b"boundary"):
            raise HTTPException(400, WRONG_FORM)
        self._check_room(0, int(request.headers.get("content-length", 0)))
        upload = Upload(self._scratch / str(next(self._numbers)))
        try:
            await self._fill(upload, request, options[b"boundary"])
        except BaseException:
            await self.discard(upload)
            raise
        return upload

    async def discard(self, upload: Upload) -> None:
        self._stored -= upload.size
        await asyncio.to_thread(remove, upload.folder)

    async def _fill(self, upload: Upload, request: Request, boundary: bytes) -> None:
        parts = _Parts(upload, self._limits.request_files)
        try:
            parser = parts.parser(boundary)
            async with asyncio.timeout(self._limits.silent_seconds) as patience:
                async for chunk in request.stream():
                    self._check_room(upload.size, len(chunk))
                    upload.size += len(chunk)
                    self._stored += len(chunk)
                    parser.write(chunk)
                    patience.reschedule(asyncio.get_running_loop().time() + self._limits.silent_seconds)
        except FormParserError:
            raise HTTPException(400, "The multipart body is malformed.") from None
        except TimeoutError:
            raise HTTPException(408, "The upload stalled.", {"Connection": "close"}) from None
        except OSError as error:
            raise HTTPException(507, f"The upload cannot be stored: {error.strerror}.") from None
        finally:
            parts.close()
        if not parts.ended:
            raise HTTPException(400, "The multipart body ends early.")
        if not upload.files:
            raise HTTPException(400, WRONG_FORM)

    def _check_room(self, received: int, more: int) -> None:
        if received + more > self._limits.request_bytes:
            raise HTTPException(413, f"A request may hold {size(self._limits.request_bytes)} at most.")
        if self._stored + more > self._limits.stored_bytes:
            reason = f"The server holds {size(self._limits.stored_bytes)} of uploads at most."
            raise HTTPException(503, f"{reason} Clear the worklist, or try again later.", RETRY)


class _Parts:
    def __init__(self, upload: Upload, most_files: int) -> None:
        self._upload, self._most_files = upload, most_files
        self._header = self._value = self._disposition = b""
        self._file: BinaryIO | None = None
        self.ended = False

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._open,
                "on_part_data": self._write,
                "on_part_end": self.close,
                "on_end": self._end,
            },
        )

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _open(self) -> None:
        _, options = parse_options_header(self._disposition)
        self._disposition = b""
        if options.get(b"name") != FIELD or not options.get(b"filename"):
            raise HTTPException(400, WRONG_FORM)
        if len(self._upload.files) == self._most_files:
            raise HTTPException(413, f"A request may hold {self._most_files:,} files at most.")
        name = options[b"filename"].decode(errors="replace")
        self._file = self._upload.create(ESCAPED.sub(lambda escape: unquote(escape[0]), name))

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self.ended = True
