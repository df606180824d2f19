"""WeCom's side of the encryption. tests/wecom/test_crypto.py holds it to Tencent's vectors."""

import base64
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def encrypt(message, corp, aeskey, salt=None):
    plain = (salt or os.urandom(16)) + len(message).to_bytes(4) + message + corp.encode()
    return base64.b64encode(encrypt_media(plain, base64.b64decode(aeskey + "="))).decode()


def encrypt_media(content, key):
    padding = 32 - len(content) % 32
    encryptor = Cipher(algorithms.AES(key), modes.CBC(key[:16])).encryptor()
    return encryptor.update(content + bytes([padding]) * padding) + encryptor.finalize()
