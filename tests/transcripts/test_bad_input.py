import gzip
import json
import lzma
import subprocess
import sys

import pytest

from governor._transcripts.reader import FORMATS, TranscriptError, read_runs
from governor._transcripts.records import MAX_NESTING
from governor._transcripts.source import MAX_CHARACTERS
from tests.transcripts.samples import RECORDS, TEXTS


def steps(path):
    return [list(run.steps) for run in read_runs(path)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_a_file_reads_alike_however_it_was_saved(save, name):
    text = TEXTS[name]
    expected = steps(save(text))
    assert steps(save("\ufeff" + text.replace("\n", "\r\n"))) == expected
    assert steps(save(f"\nLast night's run\n\n{text}\n  \n")) == expected
    assert steps(save(gzip.compress(text.encode()), "log.GZ")) == expected
    assert steps(save(lzma.compress(text.encode()), "log.xz")) == expected


@pytest.mark.parametrize("name", ["gemini-cli", "gemini-stream"])
def test_gemini_clis_speakers_may_be_in_another_case(save, name):
    typed = TEXTS[name].replace('"user"', '"User "').replace('"gemini"', '"Gemini"')
    assert steps(save(typed)) == steps(save(TEXTS[name]))


@pytest.mark.parametrize("name", RECORDS)
def test_a_last_line_cut_short_is_a_warning(save, name):
    text = TEXTS[name]
    expected, line = steps(save(text)), len(RECORDS[name]) + 1
    with pytest.warns(UserWarning, match=rf"log\.txt, line {line}: .*cut short"):
        assert steps(save(text.encode() + '{"text": "é'.encode()[:-1])) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"log\.txt: the file is empty"),
        ("Dear diary,\nerror\nnothing happened.\n", r"log\.txt: unknown format"),
        ('{"name": "a package"}', "unknown format"),
        (TEXTS["csv"].encode("utf-16"), "UTF-16; save it as UTF-8"),
        ('{"cost": 1}\n{"cost": \n{"cost": 1}\n', "line 2: invalid or incomplete JSON"),
        ('\n{\n "messages": [\n  oops', "line 4: invalid or incomplete JSON"),
        ('{"cost": 1}\n[1]\n', "line 2: the JSON must be a list of objects"),
        ('{"steps": [{}, {"cots": 1}]}', "line 1: step 2, 'cots': Extra inputs"),
        ('{"steps": []}\n{"cost": 1}\n', "line 2: a run needs a list of 'steps'"),
        ('[{"role": "robot", "content": "Hi"}]', "line 1: entry 1, role 'robot' is none of"),
        ('cost\tscore\n"1"x\t2\n', "line 2: invalid CSV"),
        ('[{"role": "user", "content": "Hi"}]', "read as openai-chat, it holds no step"),
        (TEXTS["gemini-cli"].replace('"gemini"', '"bot"'), "has the type 'gemini', not 'bot'"),
        (TEXTS["gemini-stream"].replace('"user"', '"me"'), "line 2: role 'me' is none of"),
        (TEXTS["governor"].replace("0.05", '"0.05"'), "line 2: cost must .* not the text '0.05'"),
    ],
)
def test_the_error_names_the_file_the_line_and_the_cause(read, content, message):
    with pytest.raises(TranscriptError, match=message):
        read(content)


def test_an_unreadable_file_is_named(save, tmp_path):
    packed = lzma.compress(TEXTS["runs"].encode())
    for path in (
        tmp_path / "missing",
        tmp_path,
        save("plain", "log.gz"),
        save(packed[:-30], "cut.xz"),
    ):
        with pytest.raises(TranscriptError, match=f"{path.name}: cannot be read"):
            steps(path)


def test_an_unknown_format_name_lists_the_known_ones(save):
    with pytest.raises(TranscriptError, match="unknown format 'yaml'; use anthropic-messages"):
        read_runs(save(""), format="yaml")


def test_a_message_holds_no_escape_code_and_no_long_text(read):
    with pytest.raises(TranscriptError) as raised:
        read([{"cost": "\x1b[2J" + "x" * 5000}])
    assert "\x1b" not in str(raised.value)
    assert "x" * 100 not in str(raised.value)


def test_nesting_is_limited(read, read_one):
    def nested(levels):
        return f'{{"cost": 1, "note": {"[" * (levels - 1)}{"]" * (levels - 1)}}}\n'

    assert len(read_one(nested(MAX_NESTING)).steps) == 1
    for levels in (MAX_NESTING + 1, 200_000):
        with pytest.raises(TranscriptError, match="line 2: the JSON is nested too deeply"):
            read(nested(2) + nested(levels))


@pytest.mark.parametrize(
    ("start", "piece", "what"),
    [
        ("", "x" * 1000, "line 1: the line"),
        ("[\n", json.dumps("x" * 100_000) + ",\n", "the JSON document"),
        ("[user]\n", "x" * 100_000 + "\n", "the block"),
        ("cost,score\n", '"' + "x" * 100_000 + '\n",', "the row"),
    ],
    ids=["line", "document", "block", "row"],
)
def test_size_is_limited_after_decompression(save, start, piece, what):
    text = start + piece * (MAX_CHARACTERS // len(piece) + 1)
    with pytest.raises(TranscriptError, match=f"{what} is too large: the limit is 32,000,000"):
        steps(save(gzip.compress(text.encode(), 1), "log.gz"))


def test_warnings_are_few_however_broken_the_file(read):
    with pytest.warns(UserWarning, match="cut short") as caught:
        read(TEXTS["governor"] + '{"event\n' * 500)
    assert len(caught) == 10
    assert "further warnings are not shown" in str(caught[-1].message)


def test_a_pipe_can_be_read_and_importing_loads_no_database():
    script = (
        "import sys; from governor._transcripts.reader import read_runs\n"
        "print('sqlite3' in sys.modules, [len(run.steps) for run in read_runs('/dev/stdin')])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=TEXTS["csv"], text=True)
    assert printed == "False [2]\n"


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"a": 1},
        [{"ts": 1, "type": "say", "text": "Hi"}],
        {"name": "build", "steps": [{"name": "checkout", "run": "git pull"}]},
        {"messages": [{"type": "human", "data": {"content": "Hi"}}]},
        {"messages": [{"info": {"role": "assistant"}, "parts": [{"type": "text", "text": "Hi"}]}]},
        [{"role": "assistant", "parts": [{"type": "tool-bash", "input": {}}]}],
        [{"role": "assistant", "content": [{"type": "tool-call", "toolName": "bash"}]}],
        [{"role": "assistant", "content": [{"toolUse": {"name": "bash"}}]}],
        {"type": "assistant", "message": {"role": "model", "parts": [{"text": "Hi"}]}},
    ],
    ids=json.dumps,
)
def test_another_programs_file_is_refused_with_the_known_formats(read, document, indent):
    with pytest.raises(TranscriptError, match=r"unknown format: .* known formats are .*gemini-cli"):
        read(json.dumps(document, indent=indent))
