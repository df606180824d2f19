"""A short soak on a cluster. `tests/soak` shows that its other checks can fail."""

import pytest

from tests.soak import leaks, planted
from tests.soak.cluster import Cluster
from tests.soak.rounds import Round

KILLS, SEED = 3, 1


@pytest.mark.timeout(600)
def test_soak(tmp_path):
    with Cluster(tmp_path, SEED) as world:
        round = Round(world, SEED)
        found = round.play(KILLS)
        assert not found, round.report(found, KILLS)

        world.db.execute("INSERT INTO nodbot.memory VALUES ('leak', %s, NULL)", [planted.DEPLOY])
        assert any("table memory" in one for one in leaks.in_files(world))
