from html.parser import HTMLParser

import pytest

from tests.analysis.runs import HOSTILE, governor, looping, working, write_lines


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text, self.source = [], "", path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def find(self, name, kind):
        return [a for tag, a in self.elements if tag == name and kind in a.get("class", "").split()]

    def is_inert(self):
        names = {name for _, attributes in self.elements for name in attributes}
        tags = {tag for tag, _ in self.elements}
        return not (names & {"src", "href", "onerror"} or tags & {"script", "img", "link"})


@pytest.fixture
def replayed(tmp_path):
    def page(runs, *flags):
        log = write_lines(tmp_path / "runs.jsonl", *runs)
        governor("replay", log, "--html", tmp_path / "page.html", *flags)
        return Page(tmp_path / "page.html")

    return page


def test_a_timeline_marks_repeats_nudges_the_stop_and_the_budget(replayed):
    page = replayed([{"steps": working(4, cost=0.1) + looping(26, cost=0.1)}], "--budget", 2.5)
    assert (len(page.find("rect", "step")), len(page.find("rect", "repeat"))) == (5, 25)
    assert page.find("circle", "nudge")
    assert len(page.find("line", "stop")) == len(page.find("line", "limit")) == 1
    assert "budget $2.50" in page.text
    assert "spent $3.00" in page.text
    assert "no rule" in page.text
    assert "prefers-color-scheme: dark" in page.source


def test_a_transcripts_text_stays_text(replayed):
    call = {"name": HOSTILE, "arguments": {HOSTILE: HOSTILE}, "result": "</style>" + HOSTILE}
    page = replayed([{"id": HOSTILE, "task": HOSTILE, "steps": [{"calls": [call]}] * 30}])
    assert page.is_inert()
    assert "<script>alert(1)</script>" in page.text
    assert "\x1b" not in page.source


def test_secrets_are_masked(replayed):
    secret = "sk-ant-api03-" + "Zq8" * 12
    call = {"name": "login", "arguments": {"password": "hunter2"}, "result": f"bad key {secret}"}
    page = replayed([{"task": f"use {secret}", "steps": [{"calls": [call]}] * 30}])
    assert "[secret-" in page.text
    assert "hunter2" not in page.source
    assert secret not in page.source


def test_secrets_are_masked_in_reasons_evidence_ids_and_file_names(tmp_path):
    key = "sk-proj-" + "zq7" * 9
    failing = {"id": key, "steps": [{"error": f"no redis://:zq7@db with {key}"}] * 9}
    repeating = {"steps": [{"calls": [{"name": key, "result": "no"}]}] * 30}
    log = write_lines(tmp_path / f"{key}.jsonl", failing, repeating)
    printed = governor("replay", log, "--html", tmp_path / "page.html").stdout
    page = Page(tmp_path / "page.html")
    assert "no redis://:[secret-" in page.text
    assert "zq7" not in page.source + printed


def test_the_size_does_not_follow_the_input(replayed):
    huge = {"id": "i" * 9999, "task": "t " * 9999, "steps": looping(400, text="x " * 500)}
    page = replayed([huge] * 8, "--show", 2)
    assert "Showing 2 of 8 runs" in page.text
    assert len(page.source) < 100_000


@pytest.mark.parametrize("flags", [[], ["--progress", 1], ["--progress", 0, "--false-claim", 0]])
def test_the_simulation_page_draws_every_ending(tmp_path, flags):
    policy = tmp_path / "policy.toml"
    policy.write_text('[prices]\n"<img src=x>" = {input = 1, output = 1}')
    arguments = "--runs", 200, "--policy", policy, "--model", "<img src=x>", *flags
    text = governor("simulate", *arguments, "--html", tmp_path / "page.html").stdout
    page = Page(tmp_path / "page.html")
    assert page.is_inert()
    for ending in ("complete", "false_done", "runaway"):
        assert bool(page.find("rect", ending)) == (ending.replace("_", " ") in text)
