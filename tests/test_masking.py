import pytest

from nodbot.masking import Masker, find_secrets, mask_shapes
from tests.tools.support import KEY

RANDOM = "q7Xk2mP9vB4nR8sT1wY5zC3dF6gH0jL2aE4uI9oK7pN1"


@pytest.mark.parametrize(
    ("kind", "before", "secret", "after"),
    [
        ("GitLab token", "", "glpat-" + RANDOM[:20], ""),
        ("GitHub token", "", "ghp_" + RANDOM[:36], ""),
        ("Slack token", "", "xoxb-" + "1234-" + RANDOM, ""),
        ("Slack token", "", "xapp-" + "1-A1-" + RANDOM, ""),
        ("Slack webhook", "https://hooks.slack.com/services/", "T1/B2/" + RANDOM, ""),
        ("WeCom webhook", "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=", RANDOM, ""),
        ("AWS access key", "", "AKIA" + RANDOM[:16].upper(), ""),
        ("Aliyun access key", "", "LTAI" + RANDOM[:20], ""),
        ("Tencent Cloud key", "", "AKID" + RANDOM[:32], ""),
        ("Google API key", "", "AIza" + RANDOM[:35], ""),
        ("Stripe key", "", "sk_live_" + RANDOM, ""),
        ("model API key", "密钥", "sk-" + RANDOM[:32], "。"),
        ("npm token", "", "npm_" + RANDOM[:36], ""),
        ("PyPI token", "", "pypi-AgE" + RANDOM * 2, ""),
        ("JSON web token", "", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", ""),
        ("bearer token", "Authorization: Bearer ", RANDOM, ""),
        ("password in a URL", "postgres://app:", "s3cr3t", "@db/shop"),
        ("password", 'DB_PASSWORD = "', "hunter2", '"'),
        ("password", "connect(passwd='", "Tr0ub4dor&3", "')"),
        ("password", '{"password": "', "correct-horse-battery", '"}'),
        ("password", 'password: str = "', "latest2024!", '"'),
        ("password", 'conf["password"] = "', "S3cret!pw", '"'),
        ("password", "export DB_PASS=", "hunter2", "\r"),
        ("password", "  password: ", "hunter2", " # prod"),
        ("password", "spring.datasource.password=", "Shop@2024", ""),
        ("password", "<password>", "Shop@2024", "</password>"),
        ("password", '"Server=db;Password=', "Shop@2024", ';Port=1"'),
        ("password", '"jdbc:mysql://db/shop?password=', "Shop2024", '&ssl=1"'),
        ("password", "mysql --password=", "Shop.2024", " shop"),
        ("password", '- "MYSQL_ROOT_PASSWORD=', "hunter22", '"'),
        ("GitLab token", '"first line\\n', "glpat-" + RANDOM[:20], '"'),
        ("GitLab token", "?next=token%3D", "glpat-" + RANDOM[:20], ""),
        ("GitHub token", "old_", "ghp_" + RANDOM[:36], ""),
        ("Hugging Face token", "", "hf_" + RANDOM[:34], ""),
        ("basic authentication", '"Authorization": "Basic ', RANDOM, '"'),
        ("key or token", "AccountKey=", RANDOM + "==", ";Suffix=core"),
        ("key or token", 'apiKey := "', RANDOM, '"'),
        ("key or token", "AWS_SECRET_ACCESS_KEY=", RANDOM[:20] + "/" + RANDOM[:19], ""),
        ("key or token", "SECRET_KEY = '", "django-insecure-" + RANDOM, "'"),
    ],
)
def test_a_secret_is_known_by_its_shape_and_only_it_is_masked(kind, before, secret, after):
    text = f"a\n{before}{secret}{after}\nb"
    assert next(find_secrets(text)).kind == kind
    assert (masked := mask_shapes(text)) == f"a\n{before}[masked]{after}\nb"
    assert mask_shapes(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        'password = os.environ["DB_PASSWORD"]',
        'password = "${DB_PASSWORD}"',
        'password: "{{ vault_password }}"',
        'password = "changeme123"',
        "password = password2",
        "password = get_password_v2()",
        "password: SecretStr",
        "  password: String!",
        "password: base64Password",
        "login(user, password=form.password1 or None)",
        '"@inquirer/password": "^4.0.10",',
        '"password" => "required|string|min:8",',
        'password: "#login-field"',
        'password: "^(?=.*[0-9]).{8,}$"',
        'resetPassword: "auth/v1/reset"',
        "<password>${env.DB_PASSWORD}</password>",
        "postgres://postgres:postgres@localhost/test",
        "http://localhost:8080?email=a@example.com",
        "disk-" + RANDOM,
        '"password": "Enter your password"',
        '"password": "Must have 8 characters!"',
        'PASSWORD = "password_field"',
        'bypass = "level-1-cache"',
        'token = "punctuation.definition.string"',
        'sha = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"',
        "http://USER:PASSWORD@HOST:PORT",
        "https://example.com:8443/a@b",
        "task-management-system-for-large-enterprise-teams",
        'if text.startswith("-----BEGIN '
        + 'PRIVATE KEY-----"):\n    loadPrivateKeyFromString(text)',
        KEY.replace("PRIVATE KEY", "CERTIFICATE"),
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert mask_shapes(text) == text


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        KEY.replace("\n", "\\n"),
        KEY.replace("\n", "\r\n+"),
        KEY.replace("\n", '\\n" +\n    "'),
        KEY[:500],
        KEY[500:],
        KEY[:536] + "\n" + "more text\n" * 3000,
    ],
    ids=["pem", "json", "diff", "source", "start", "end", "unclosed"],
)
def test_a_private_key_is_masked_however_it_is_laid_out(text):
    masked = mask_shapes(text)
    assert "MIIE" not in masked and "RsYE" not in masked
    assert masked.count("\n") == text.count("\n")


def test_a_configured_secret_is_replaced_by_its_name():
    masker = Masker({"db": "plain-words", "short": "abc"})
    assert masker.text("plain-words abc") == "[secret db] abc"
    assert masker.known({"plain-words": ["plain-words"]}) == {"[secret db]": ["[secret db]"]}


@pytest.mark.timeout(30)  # a pattern that is not linear would take hours
@pytest.mark.parametrize(
    "piece",
    [
        "a",
        " ",
        "eyJ",
        "eyJaaaaaaaaaaa.",
        "://a:",
        "sk-",
        "Bearer ",
        "password",
        "password='",
        "token=a",
        "token>a",
        KEY[:27],
        KEY[-26:],
    ],
)
def test_a_hostile_line_does_not_stall_masking(piece):
    text = piece * (300_000 // len(piece))
    assert mask_shapes(text).count("\n") == text.count("\n")
