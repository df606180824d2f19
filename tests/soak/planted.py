"""The secrets that must turn up nowhere, and the texts that they are planted in."""

import hashlib

from tests.fakes import admin, forge, github, gitlab, slack, wecom_app, wecom_robot


def _noise(name, length):
    return "".join(f"{chr(65 + b % 26)}{chr(97 + b // 10)}{b % 10}" for b in _bytes(name))[:length]


def _bytes(name):
    return hashlib.sha256(name.encode()).digest()


MODEL_KEY, DEPLOY = "model-" + _noise("model", 20), "deploy-" + _noise("deploy", 20)
CONFIGURED = {
    "the Slack bot token": slack.BOT_TOKEN,
    "the Slack app token": slack.APP_TOKEN,
    "the Slack signing secret": slack.SIGNING_SECRET,
    "a Slack response address": "secret-hook-",
    "the robot's secret": wecom_robot.SECRET,
    "the WeCom app's secret": wecom_app.SECRET,
    "the WeCom app's token": wecom_app.TOKEN,
    "the WeCom app's key": wecom_app.AES_KEY,
    "a WeCom access token": "accesstoken",
    "the GitLab token": gitlab.TOKEN,
    "the GitHub token": github.TOKEN,
    "the admin service's token": admin.TOKEN,
    "the hook secret": forge.SECRET,
    "the model's key": MODEL_KEY,
    "[secrets] deploy": DEPLOY,
}
# The bot has never been told these, and can know them only by their shape.
AWS, TOKEN = "AKIA" + _noise("aws", 16).upper(), "ghp" + "_" + _noise("token", 36)
PASSWORD, IN_URL, KEY = _noise("password", 14), _noise("url", 15), _noise("key", 64)
SHAPED = {
    "an AWS key": AWS,
    "someone's GitHub token": TOKEN,
    "a password": PASSWORD,
    "a password in an address": IN_URL,
    "a private key": KEY,
}
SECRETS = CONFIGURED | SHAPED

LINES = [
    f'AWS_ID = "{AWS}"',
    f'client = connect("{TOKEN}")',
    f'db_password = "{PASSWORD}"',
    f'DATABASE = "postgres://shop:{IN_URL}@db.internal/shop"',
    f'login("{DEPLOY}")',
    f'PEM = """-----BEGIN PRIVATE {"KEY"}-----\n{KEY}\n-----END PRIVATE {"KEY"}-----"""',
]
TEXT = "\n".join(LINES) + "\n"
