import sys

import pytest

from mfspark.tables import Iteration
from mfspark.training.progress import watch


@pytest.mark.parametrize("terminal", [False, True])
def test_a_bar_on_a_terminal_and_lines_elsewhere(terminal, capsys, caplog, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with watch(2, 0, shown=True) as observe:
        for number in (1, 2):
            observe(Iteration(number, 12.5, 0.8, 0.9, 0.1))
    shown = capsys.readouterr().err + caplog.text
    assert "held-out RMSE 0.9000" in shown
    assert ("100%|" in shown, "iteration 2/2" in shown) == (terminal, not terminal)
