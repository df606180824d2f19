import re

import pytest

from nodbot import settings
from nodbot.app import App
from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.settings import state_folder


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "nodbot.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return settings.load(tmp_path / "nodbot.toml")

    return load


def test_no_settings_are_needed_and_none_are_read_from_the_current_folder(
    tmp_path, monkeypatch, own_home
):
    (tmp_path / "nodbot.toml").write_text('workflows = ["."]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-nodbot")
    found = settings.load(settings.locate())
    assert (found.workflows, found.models) == ([], {})
    assert state_folder(found).is_relative_to(own_home)


def test_the_flag_beats_the_variable_and_a_named_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("NODBOT_CONFIG", str(tmp_path / "a.toml"))
    assert settings.locate() == tmp_path / "a.toml"
    assert settings.locate(tmp_path / "b.toml") == tmp_path / "b.toml"
    with pytest.raises(SettingsError, match="no settings file at"):
        settings.load(settings.locate())


def test_variables_come_from_the_environment_then_the_file_beside(load, tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes('\ufeffA=file\r\nexport B = "b $x"\r\n'.encode())
    monkeypatch.setenv("A", 'env"\n[access]')
    found = load('[vars]\nx = ["${A}/${B}", "$${A}"]')
    assert (found.vars, found.access) == ({"x": ['env"\n[access]/b $x', "${A}"]}, {})


def test_relative_paths_start_at_the_file_and_the_variable_overrides_state(
    load, tmp_path, monkeypatch
):
    found = load('state = "s"\nworkflows = "w"\n[repos.a]\npath = "r"')
    assert (state_folder(found), found.workflows, found.repos["a"].path) == (
        tmp_path / "s",
        [tmp_path / "w"],
        tmp_path / "r",
    )
    monkeypatch.setenv("NODBOT_STATE", str(tmp_path / "other"))
    assert state_folder(found) == tmp_path / "other"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_file_is_read_however_it_was_saved(load, encoding):
    text = 'Language = " EN "\r\ntimezone = "asia/shanghai"\r\n[Vars]\r\ncity = "上海"\r\n'
    found = load(
        (text + '[forges.a]\r\nKind = "GitLab"\r\nurl = "https://x/ "\r\ntoken = " t "').encode(
            encoding
        )
    )
    forge = found.forges["a"]
    assert (found.language, found.timezone, found.vars) == ("en", "Asia/Shanghai", {"city": "上海"})
    assert (forge.url, forge.token.get_secret_value()) == ("https://x", "t")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timzone = 1", "unknown key timzone. Did you mean timezone?"),
        (
            '[models.a]\nurl = "http://x"\nmodle = "m"',
            "models.a: unknown key modle. Did you mean model?",
        ),
        ('[models]\nurl = "http://x"', "models.url: this should be a [section]"),
        ('[models.a]\nurl = "x.com"\nmodel = "m"', "models.a.url: write a whole address"),
        ('[slack]\nbot_token = "s3cret-value"', "give app_token, for Socket Mode"),
        ('[slack]\nbot_token = "s3cret-value…"\napp_token = "a"', "paste it again"),
        ('[secrets]\na = ["s3cret-value"]', "secrets.a"),
        ('[secrets]\na = "${NOPE}"', "${NOPE}, which is not set"),
        ("[secrets]\na = “s3cret-value”", "line 2"),
        ('timezone = "Asia/Shangai"', "Did you mean Asia/Shanghai?"),
        ('[people.a]\nlanguage = "zh"', "belongs at the top"),
        ('retention = "ages"', "not a length of time"),
        ('[repos.a]\nproject = "x/y"', "give forge and project"),
        ('[repos.a]\nforge = "work"\nproject = "x/y"', "repos.a.forge names work"),
        ('[people.ann]\n[access]\nx = ["anne"]', "Did you mean ann?"),
        ('[people.a]\nslack = "U1"\n[people.b]\nslack = "U1"', "both have the id slack:U1"),
        ('[people.a]\ngroups = ["b"]\n[people.b]', "both a person and a group"),
        ('[approvals.x]\nescalate_to = "everyone"', "give both"),
        ("#" * 2**21, "larger than 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_fix_and_no_secret_is_echoed(load, text, message):
    with pytest.raises(SettingsError) as error:
        load(text)
    assert message in str(error.value)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_commented_line_that_init_writes_is_a_real_setting(load, monkeypatch, language):
    template = (DATA / "init" / language / "nodbot.toml").read_text("utf-8")
    for name in re.findall(r"\$\{(\w+)\}", template):
        monkeypatch.setenv(name, f"value-of-{name}")
    monkeypatch.setenv("WECOM_APP_AES_KEY", "k" * 43)
    monkeypatch.setenv("WECOM_WEBHOOK_URL", "https://example.com/cgi-bin/webhook/send?key=k")
    found = load(re.sub(r"(?m)^# (?=\[|\w+ = )", "", template))
    assert sorted(found.secret_values()) == [
        "channels.alerts.url",
        "channels.audit.secret",
        "channels.audit.url",
        "channels.mail.password",
        "deploy",
        "forges.github.token",
        "forges.work.token",
        "models.default.key",
        "server.token",
        "services.admin.token",
        "slack.app_token",
        "slack.bot_token",
        "wecom.app.aes_key",
        "wecom.app.secret",
        "wecom.app.token",
        "wecom.robot.secret",
    ]


@pytest.mark.parametrize("edit", ["[access", "", None])
def test_an_edit_is_picked_up_and_a_broken_one_leaves_the_old_settings(site, edit, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    reports = []
    app = App(site.config, {}, reports.append)
    site.settings("[access]\nreview = []")
    assert app.setup().settings.access == {"review": []}
    site.config.unlink() if edit is None else site.config.write_text(edit)
    assert app.setup().settings.access == app.setup().settings.access == {"review": []}
    assert len(reports) == 1
    assert "stay in use" in reports[0]


def test_a_block_pasted_from_chat_works(load):
    found = load('[people.ann]\nslack\u00a0=\u3000"u0ab1"\n')
    assert found.people["ann"].ids("ann") == ["slack:U0AB1"]
