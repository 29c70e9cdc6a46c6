"""The time left, on a clock that the test moves."""

import io
import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from rich.console import Console

from elasticmvs.cli import console


@pytest.fixture(params=["lines", "bar"])
def estimates(request, monkeypatch):
    """From reports (time, stage, share) to the (time, seconds left) that are shown."""

    def play(reports):
        now, shown, text = [0.0], [], io.StringIO()
        monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: now[0]))
        if request.param == "bar":
            monkeypatch.setattr("rich.progress.Progress.update", lambda *_, left, **__: text.write(left))
        screen = Console(file=text, force_terminal=False)
        watcher = (
            console.progress_bars(screen) if request.param == "bar" else nullcontext(console.ProgressLines(screen))
        )
        with watcher as progress:
            for now[0], stage, done in reports:
                read = text.tell()
                progress(stage, done)
                if done < 1 and (left := re.search(r"(\d+):(\d\d):(\d\d) left", text.getvalue()[read:])):
                    shown.append((now[0], 3600 * int(left[1]) + 60 * int(left[2]) + int(left[3])))
        return shown

    return play


def steady(stage, start, end, count, first=0):
    return [
        (start + (end - start) * (k - first) / (count - first), stage, k / count) for k in range(first + 1, count + 1)
    ]


def assert_right(shown, end, tolerance=0.02):
    assert len(shown) >= 3
    for now, left in shown:
        assert left == pytest.approx(end - now, rel=tolerance, abs=1)


def test_the_wait_before_a_short_stage_is_not_its_pace(estimates):
    assert estimates(steady("Photos", 60, 61, 13)) == []


def test_a_long_stage_after_a_long_wait(estimates):
    assert_right(estimates(steady("Photos", 0, 1, 5) + steady("Depth maps", 600, 700, 200)), 700)


def test_a_resumed_stage_counts_only_new_work(estimates):
    passed_over = [(k / 1000, "Depth maps", k / 100) for k in range(1, 81)]
    assert_right(estimates(passed_over + steady("Depth maps", 0.08, 100, 100, first=80)), 100)


def test_views_that_finish_together(estimates):
    reports = [(20 * (1 + k // 4) + k % 4 / 100, "Depth maps", (k + 1) / 40) for k in range(40)]
    assert_right([each for each in estimates(reports) if 50 < each[0] < 150], 200, tolerance=0.8)


def test_a_stage_that_begins_again_for_the_next_scene(estimates):
    shown = estimates(steady("Depth maps", 0, 1, 10) + steady("Depth maps", 500, 600, 100))
    assert_right(shown, 600)
