"""A bound on every HTTP reply, which those who read one may narrow.

httpx unpacks each piece that arrives in one go, so a few packed kilobytes could take gigabytes
before any reader has counted them.
"""

import time
import zlib
from collections.abc import Iterator

import httpx

LARGEST = 64 * 2**20
SLOWEST = 600  # httpx limits only the wait for each piece
_PIECE = 2**16
_OFFERED = (["gzip"], ["deflate"])
_PACKINGS = ("gzip", "deflate", "br", "zstd")  # httpx passes over any other word


class TooLarge(httpx.DecodingError):
    pass


class OddPacking(httpx.DecodingError):
    pass


def _offer(request: httpx.Request) -> None:
    if request.headers.get("Accept-Encoding") != "identity":
        request.headers["Accept-Encoding"] = "gzip, deflate"


def _bound(response: httpx.Response) -> None:
    words = response.headers.get_list("Content-Encoding", split_commas=True)
    packings = [word.lower() for word in words if word.lower() in _PACKINGS]
    if packings in _OFFERED:
        del response.headers["Content-Encoding"]
    assert isinstance(response.stream, httpx.SyncByteStream)
    response.stream = _Bounded(response.stream, packings)


HOOKS = {"request": [_offer], "response": [_bound]}


class _Bounded(httpx.SyncByteStream):
    def __init__(self, stream: httpx.SyncByteStream, packings: list[str]) -> None:
        self._stream, self._packings = stream, packings

    def __iter__(self) -> Iterator[bytes]:
        if self._packings and self._packings not in _OFFERED:
            raise OddPacking("")
        received = _counted(iter(self._stream))
        return _counted(_unpacked(received)) if self._packings else received

    def close(self) -> None:
        self._stream.close()


def _counted(pieces: Iterator[bytes]) -> Iterator[bytes]:
    left, deadline = LARGEST, time.monotonic() + SLOWEST
    for piece in pieces:
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
        if (left := left - len(piece)) < 0:
            raise TooLarge("")
        yield piece


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    unpacker = None
    try:
        for piece in filter(None, pieces):
            if unpacker is None:  # some servers' "deflate" has neither gzip's nor zlib's header
                headed = piece[0] == 0x1F or piece[0] & 0x0F == 8
                unpacker = zlib.decompressobj(zlib.MAX_WBITS + 32 if headed else -zlib.MAX_WBITS)
            while not unpacker.eof and (part := unpacker.decompress(piece, _PIECE)):
                yield part
                piece = unpacker.unconsumed_tail
    except zlib.error:
        raise httpx.DecodingError("") from None
