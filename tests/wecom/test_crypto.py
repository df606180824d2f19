"""The vectors are Tencent's: developer.work.weixin.qq.com/document/path/90968, and
callback/Sample.py in github.com/sbzhu/weworkapi_python. The one for a file is our own."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodbot_handlers.wecom import crypto
from tests.fakes.wecom_crypto import encrypt, encrypt_media

TOKEN, CORP = "QDG6eK", "wx5823bf96d3bd56c7"
KEY = "jWmYm7qr5nMoAUwZRjGtB" + "xmz3KA1tkAj3ykkR6q2B2C"
ECHO = "P9nAzCzyDtyTWESHep1vC5X9xho/qYX3Zpb4yKa9SKld1DsH3Iyt3tP3zNdtp+4RPcs8TgAE7OaBO+FZXvnaqQ=="
MESSAGE = (
    "RypEvHKD8QQKFhvQ6QleEB4J58tiPdvo+rtK1I9qca6aM/wvqnLSV5zEPeusUiX5L5X/0lWfrf0QADHHhGd3QczcdCUp"
    "j911L3vg3W/sYYvuJTs3TUUkSUXxaccAS0qhxchrRYt66wiSpGLYL42aM6A8dTT+6k4aSknmPj48kzJs8qLjvd4Xgpue"
    "06DOdnLxAUHzM6+kDZ+HMZfJYuR+LtwGc2hgf5gsijff0ekUNXZiqATP7PF5mZxZ3Izoun1s4zG4LUMnvw2r+KqCKIw+"
    "3IQH03v+BCA9nMELNqbSf6tiWSrXJB3LAVGUcallcrw8V2t9EL4EhzJWrQUax5wLVMNS0+rUPA3k22Ncx4XXZS9o0MBH"
    "27Bo6BpNelZpS+/uh9KsNlY6bHCmJU9p8g7m3fVKn28H3KDYA5Pl/T8Z1ptDAVe0lXdQ2YoyyH2uyPIGHBZZIs2pDBS8"
    "R07+qN+E7Q=="
)
FILE = bytes.fromhex("77be409ba4f28cec11163a4a33755e3e6ab856232a52c6f9dd6a5cb5f746c2a0")


def test_the_official_url_check_is_signed_read_and_written_byte_for_byte():
    signed = crypto.signature(TOKEN, "1409659589", "263014780", ECHO)
    assert signed == "5c45ff5e21c57e6ad56bac8758b79b1d9ac89fd3"
    assert crypto.decrypt(ECHO, KEY) == (b"1616140317555161061", CORP)
    assert encrypt(b"1616140317555161061", CORP, KEY, b"c41b64491c2468d0") == ECHO


def test_the_official_message_has_more_padding_than_aes_would_give():
    signed = crypto.signature(TOKEN, "1409659813", "1372623149", MESSAGE)
    assert signed == "477715d11cdb4164915debcba66cb864d751f3e6"
    xml, receiver = crypto.decrypt(MESSAGE, KEY)
    assert (len(xml), receiver) == (284, CORP)
    assert b"<Content><![CDATA[hello]]></Content>" in xml
    assert encrypt(xml, CORP, KEY, b"0960688932c47ef1") == MESSAGE


@pytest.mark.parametrize("key", [KEY, KEY + "="])
def test_a_file_is_read_with_a_padded_or_unpadded_key(key):
    assert crypto.decrypt_media(FILE, key) == b"hello"


def test_a_key_may_be_in_the_alphabet_for_urls():
    raw = b"\xfb\xff" * 16
    data = encrypt_media(b"hi", raw)
    assert crypto.decrypt_media(data, base64.urlsafe_b64encode(raw).decode()) == b"hi"


@given(st.binary(max_size=100))
def test_any_message_comes_back(message):
    assert crypto.decrypt(encrypt(message, CORP, KEY), KEY) == (message, CORP)


@pytest.mark.parametrize(
    ("data", "key"),
    [
        (b"", KEY),
        (FILE[:-1], KEY),
        (FILE, "A" * 43),
        (FILE, ""),
        (FILE, "short"),
        (FILE, "钥" * 43),
    ],
)
def test_a_damaged_file_or_a_wrong_key_is_an_error_for_people(data, key):
    with pytest.raises(crypto.Unreadable, match="could not be decrypted"):
        crypto.decrypt_media(data, key)


@pytest.mark.parametrize("text", ["", "密", "abc", ECHO[4:], base64.b64encode(FILE).decode()])
def test_a_damaged_callback_is_unreadable(text):
    with pytest.raises(crypto.Unreadable):
        crypto.decrypt(text, KEY)
