"""A stored state of each release is migrated, and finished on PostgreSQL."""

import pytest

from nodbot import app, settings
from nodbot.runtime.engine import Engine
from nodbot.runtime.outbox import Outbox
from tests.released import state
from tests.released.finishing import finish
from tests.released.world import FOLDER


@pytest.mark.parametrize("path", state.stored()[:: len(state.LANGUAGES)], ids=lambda p: p.name)
def test_a_released_state_is_finished_in_a_cluster(path, database, temporal, monkeypatch):
    with state.unpacked(state.contents(path), monkeypatch) as world:
        with (config := FOLDER / "nodbot.toml").open("a") as file:
            file.write(f'[cluster]\ntemporal = "{temporal.address}"\npostgres = "{database}"\n')
        assert app.migrate(settings.load(config), pytest.fail).problems == []
        bot = world.open()
        # It drives as a worker does. A real one would have today's date.
        bot.engine = Engine(bot.store, bot.setup, bot.engine.clock)
        bot.outbox = Outbox(bot.engine, bot.channel)
        finish(world)
