"""Decrypts WeCom's callbacks, and the files that people send.

Both are AES-256-CBC, with the key's first half as the IV, and padded to 32 bytes where AES itself
would pad to 16: https://developer.work.weixin.qq.com/document/path/90968
"""

import base64
import hashlib

from nodbot.errors import ServiceError
from nodbot.i18n import t

_PADDED_TO = 32


class Unreadable(ServiceError):
    """It was encrypted with another key, or damaged on the way."""

    def __init__(self) -> None:
        super().__init__(t("wecomapp.unreadable"))


def signature(token: str, timestamp: str, nonce: str, encrypted: str) -> str:
    joined = "".join(sorted([token, timestamp, nonce, encrypted]))
    return hashlib.sha1(joined.encode(errors="replace")).hexdigest()


def decrypt(encrypted: str, aeskey: str) -> tuple[bytes, str]:
    """The message, and whom it is for. Check the signature first: CBC does not notice a forgery."""
    try:
        plain = decrypt_media(base64.b64decode(encrypted), aeskey)
        if (end := 20 + int.from_bytes(plain[16:20])) > len(plain):
            raise Unreadable
        return plain[20:end], plain[end:].decode()
    except ValueError:
        raise Unreadable from None


def decrypt_media(data: bytes, aeskey: str) -> bytes:
    """Keys come with or without their `=`, and in either of base64's alphabets."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    try:
        key = base64.b64decode(aeskey.rstrip("=").replace("-", "+").replace("_", "/") + "=")
        decryptor = Cipher(algorithms.AES256(key), modes.CBC(key[:16])).decryptor()
        plain = decryptor.update(data) + decryptor.finalize()
    except ValueError:
        raise Unreadable from None
    padding = plain[-1] if plain else 0
    if not 0 < padding <= _PADDED_TO or not plain.endswith(bytes([padding]) * padding):
        raise Unreadable
    return plain[:-padding]
