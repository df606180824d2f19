import sys

import pytest

from nodbot.errors import ServiceError
from nodbot.tools import charts
from nodbot.tools.charts import Chart, draw

NO_FONT = "\U00018b00"  # Khitan: to this machine, what Chinese is to one without a CJK font


def test_labels_are_text_and_never_boxes_and_only_a_cache_is_left(
    own_home, tmp_path, monkeypatch, capfd
):
    """All in one chart, because each takes a second."""
    (tmp_path / "matplotlibrc").write_text("savefig.dpi: 10\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "nonsense")
    # matplotlib brings fonts for these. The circled A, like Chinese, is not in the first of them.
    series = {"Ⓐ Мир": [1, 2.5], "$x^$": [0, -1], f"a{NO_FONT}": [1, 1]}
    png, key = draw(Chart(NO_FONT, ["a", "b"], series), Chart(r"$\oops$", ["Пн", "$_$"], series))
    assert (png[1:4], int.from_bytes(png[16:20]), key) == (b"PNG", 1080, {"[1]": f"a{NO_FONT}"})
    [cache] = own_home.rglob("*.json")
    assert "nodbot" in cache.parts and capfd.readouterr() == ("", "")
    assert "matplotlib" not in sys.modules


def test_a_chart_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(charts, "PATIENCE", 0)
    with pytest.raises(ServiceError, match="could not be drawn"):
        draw(Chart("Slow", ["a"], {"x": [1]}))
