"""These tests ask a real server. They check shapes only, so that the weakest model passes."""

import os

import pytest
from pydantic import SecretStr

HOW = (
    "Give the address of an OpenAI-compatible server: "
    "make test-model MODEL_URL=http://127.0.0.1:11434/v1 MODEL_NAME=qwen2.5-coder "
    "(and, if needed, MODEL_KIND=anthropic, MODEL_KEY and MODEL_CONTEXT)"
)
# Read now: the shared fixtures clear proxies from the environment, and a real server may need one.
PROXIES = {name: value for name, value in os.environ.items() if name.upper().endswith("_PROXY")}


@pytest.fixture
def model(own_home, monkeypatch):
    """The `[models.default]` table."""
    if not os.environ.get("MODEL_URL"):
        pytest.exit(HOW, returncode=2)
    for name, value in PROXIES.items():
        monkeypatch.setenv(name, value)
    return {
        "kind": os.environ.get("MODEL_KIND") or "openai",
        "url": os.environ["MODEL_URL"],
        "model": os.environ.get("MODEL_NAME") or "local",
        "key": SecretStr(os.environ.get("MODEL_KEY", "").strip()),  # a failure prints this table
        "context": int(os.environ.get("MODEL_CONTEXT") or 4096),
    }
