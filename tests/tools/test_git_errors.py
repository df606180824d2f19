import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

from nodbot.errors import ServiceError
from nodbot.tools import git


@pytest.mark.parametrize("args", [["-c", "a=b", "push"], ["--version"]])
def test_a_time_out_names_the_command(monkeypatch, args):
    monkeypatch.setattr(git, "_run", Mock(side_effect=subprocess.TimeoutExpired("git", 1)))
    with pytest.raises(ServiceError, match=f"git {args[-1]}"):
        git.git(Path(), *args)
