"""WeCom's encryption of callbacks and of the files that people send.

Both are AES-256-CBC, with the key's first half as the IV, and padded to 32 bytes where AES itself
would pad to 16: https://developer.work.weixin.qq.com/document/path/90968
"""

from __future__ import annotations

import base64
import hashlib
import os
from typing import TYPE_CHECKING

from nodbot.errors import ServiceError
from nodbot.i18n import t

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

_PADDED_TO = 32


class Unreadable(ServiceError):
    """It was encrypted with another key, or damaged on the way."""

    def __init__(self) -> None:
        super().__init__(t("wecomapp.unreadable"))


def signature(token: str, timestamp: str, nonce: str, encrypted: str) -> str:
    joined = "".join(sorted([token, timestamp, nonce, encrypted]))
    return hashlib.sha1(joined.encode(errors="replace")).hexdigest()


def encrypt(message: bytes, receiver: str, aeskey: str, salt: bytes | None = None) -> str:
    """`receiver` is the corp id. `salt` is 16 bytes, random unless given."""
    plain = (salt or os.urandom(16)) + len(message).to_bytes(4) + message + receiver.encode()
    return base64.b64encode(encrypt_media(plain, aeskey)).decode()


def decrypt(encrypted: str, aeskey: str) -> tuple[bytes, str]:
    """The message, and whom it is for. Check the signature first: CBC does not notice a forgery."""
    try:
        plain = decrypt_media(base64.b64decode(encrypted), aeskey)
        if (end := 20 + int.from_bytes(plain[16:20])) > len(plain):
            raise Unreadable
        return plain[20:end], plain[end:].decode()
    except ValueError:
        raise Unreadable from None


def encrypt_media(data: bytes, aeskey: str) -> bytes:
    padding = _PADDED_TO - len(data) % _PADDED_TO
    encryptor = _cipher(aeskey).encryptor()
    return encryptor.update(data + bytes([padding]) * padding) + encryptor.finalize()


def decrypt_media(data: bytes, aeskey: str) -> bytes:
    try:
        decryptor = _cipher(aeskey).decryptor()
        plain = decryptor.update(data) + decryptor.finalize()
    except ValueError:
        raise Unreadable from None
    padding = plain[-1] if plain else 0
    if not 0 < padding <= _PADDED_TO or not plain.endswith(bytes([padding]) * padding):
        raise Unreadable
    return plain[:-padding]


def _cipher(aeskey: str) -> Cipher[modes.CBC]:
    """Keys come with or without their `=`, and in either of base64's alphabets."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    key = base64.urlsafe_b64decode(aeskey.rstrip("=") + "=")
    return Cipher(algorithms.AES256(key), modes.CBC(key[:16]))
