"""How `governor run` decides that a run is done, stuck or over its limits."""

import json
import subprocess

import pytest

pytestmark = pytest.mark.usefixtures("inline")

LOG = ("--log", "log.jsonl")
COUNT = "echo x >> count"
THIRD = 'test "$(cat count 2>/dev/null | wc -l)" -ge 3'


def test_until_is_the_proof_of_done_and_no_failure(here):
    result = here.run("--until", THIRD, "--max-failures", "1", *LOG, script=f"{COUNT}; echo hi")
    assert (result.returncode, result.stdout) == (0, "hi\n" * 3)
    assert [(s["done"], s["failure"], s["false_done"]) for s in here.steps()] == [
        (False, None, False),
        (False, None, False),
        (True, None, False),
    ]


def test_a_check_that_already_passes_starts_nothing(here):
    result = here.run("--until", "true", "--json", script=COUNT)
    assert result.returncode == 0
    assert "already passes" in result.stderr
    assert "warning" not in result.stderr
    assert json.loads(result.stdout)["iterations"] == 0
    assert not (here.path / "count").exists()


def test_the_check_outweighs_the_exit_status(here):
    assert here.run("--until", "test -e count", script=f"{COUNT}; exit 1").returncode == 0


def test_the_command_gets_no_shell(here):
    result = here.governor("run", "--max-iterations", "1", "--", "echo", "$HOME; touch x", "*")
    assert (result.returncode, result.stdout) == (4, "$HOME; touch x *\n")


def test_a_marker_alone_ends_the_run_but_not_a_word_that_holds_it(here):
    script = f"{COUNT}; if {THIRD}; then echo 'all COMPLETE.'; else echo INCOMPLETE; fi"
    assert here.run("--marker", "COMPLETE", script=script).returncode == 0
    assert here.read("count") == "x\n" * 3


def test_a_marker_is_required_as_well_as_the_check(here):
    script = f"{COUNT}; if {THIRD}; then echo DONE; fi"
    assert here.run("--marker", "DONE", "--until", "test -e count", script=script).returncode == 0
    assert here.read("count") == "x\n" * 3


def test_a_refuted_claim_is_a_false_done_and_its_nudge_reaches_the_next_iteration(here):
    script = (
        f'{COUNT}; n=$GOVERNOR_ITERATION; cat > in$n; echo "$GOVERNOR_NUDGE" > env$n; echo DONE'
    )
    result = here.run("--marker", "DONE", "--until", THIRD, *LOG, script=script, stdin=b"Fix it.")
    assert result.returncode == 0
    assert "false done" in result.stderr
    assert [step["false_done"] for step in here.steps()] == [True, True, False]
    assert (here.read("in1"), here.read("env1")) == ("Fix it.", "\n")
    assert "its check does not pass" in here.read("env2")
    assert here.read("in2") == "Fix it.\n\n" + here.read("env2")


def test_a_dry_run_does_not_take_a_refuted_claim_for_done(here):
    result = here.run("--dry-run", "--marker", "OK", "--until", THIRD, script=f"{COUNT}; echo OK")
    assert (result.returncode, here.read("count")) == (0, "x\n" * 3)


def test_a_check_that_cannot_run_never_passes(here):
    flags = "--marker", "DONE", "--until", "./no-such-check", "--max-iterations", "2"
    result = here.run(*flags, *LOG, script="echo DONE")
    assert result.returncode == 4
    assert "--until could not run" in result.stderr
    assert [step["check"] for step in here.steps()] == ["not_run"] * 2


def test_blocked_ends_the_run_and_says_what_is_needed(here):
    result = here.run("--until", "false", script=f"{COUNT}; echo 'BLOCKED: need the key'; exit 1")
    assert (result.returncode, here.read("count")) == (6, "x\n")
    assert "need the key" in result.stderr


def test_the_score_feeds_stall(here):
    score = "n=$(wc -l < count); echo measuring; echo score: $((n < 3 ? n : 3))"
    result = here.run("--score", score, "--stall", "2", *LOG, script=COUNT)
    assert result.returncode == 3
    assert [step["score"] for step in here.steps()] == [1, 2, 3, 3, 3]


def test_an_ambiguous_score_is_no_score(here):
    result = here.run("--score", "echo 3 failed, 9 passed", "--stall", "1", *LOG, script="true")
    assert "must hold one number" in result.stderr
    assert [step["score"] for step in here.steps()] == [None]


def test_a_non_zero_exit_is_a_failed_step_even_with_a_marker(here):
    script = f"{COUNT}; echo DONE; echo no disk >&2; exit 9"
    result = here.run("--marker", "DONE", "--max-failures", "12", script=script)
    assert (result.returncode, here.read("count")) == (5, "x\n" * 12)
    assert "exit status 9: no disk" in result.stderr.splitlines()[-1]


def test_the_same_output_halts_after_a_nudge_even_if_it_echoes_the_nudge(here):
    result = here.run("--max-iterations", "30", *LOG, script="echo I am on it; cat")
    actions = [step["action"] for step in here.steps()]
    assert (result.returncode, actions[-1]) == (3, "halt")
    assert "nudge" in actions


def test_no_output_is_no_loop(here):
    assert here.run("--max-iterations", "15", script="true").returncode == 4


COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm x --allow-empty"


@pytest.mark.parametrize(
    ("change", "exit_code"),
    [
        ("mkdir -p new; echo x >> new/untracked", 4),
        (f"echo x >> tracked; {COMMIT}", 4),
        ("echo $GOVERNOR_ITERATION > tracked", 4),
        ("echo same > tracked; touch other", 3),
        ("echo $((GOVERNOR_ITERATION % 2)) > tracked", 3),
    ],
)
def test_the_same_output_is_no_loop_while_the_git_tree_changes(here, change, exit_code):
    setup = f"git init -q && touch tracked && {COMMIT}"
    subprocess.run(setup, shell=True, cwd=here.path, env=here.environment, check=True)
    result = here.run("--max-iterations", "16", script=f"{change}; echo I am on it")
    assert result.returncode == exit_code


def test_our_own_files_and_the_checks_are_no_change_to_the_tree(here):
    subprocess.run(["git", "init", "-q"], cwd=here.path, env=here.environment, check=True)
    flags = "--store", "sqlite:///s.db", *LOG, "--until", "echo x >> report; false"
    with open(here.path / "out.txt", "wb") as out:
        process = here.start(
            "run", "--max-iterations", "30", *flags, "--", "echo", "I am on it", stdout=out
        )
    assert process.wait() == 3


def test_a_policy_file_sets_limits_and_flags_override_it(here):
    (here.path / "policy.toml").write_text('max_iterations = 9\nlog = "log.jsonl"\n')
    result = here.run("--policy", "policy.toml", "--max-iterations", "2", script="true")
    assert (result.returncode, len(here.steps())) == (4, 2)


def test_an_unknown_cost_stops_a_budgeted_run_unless_a_reserve_stands_in(here):
    unknown = here.run("--budget", "1", script="true")
    assert unknown.returncode == 4
    assert "--reserve" in unknown.stderr
    reserved = here.run("--budget", "1", "--reserve", "0.25", "--json", script="echo $$")
    assert json.loads(reserved.stdout).items() >= {"iterations": 4, "spent": 1.0}.items()


def test_a_label_names_the_budget_that_a_run_shares(here):
    (here.path / "policy.toml").write_text(
        'store = "sqlite:///store.db"\n'
        '[[budgets]]\nusd = 1\nreserve = 0.4\nhard = true\nkey = "customer {customer}"\n'
    )
    flags = "--policy", "policy.toml", "--json"
    results = [here.run(*flags, "--label", f"customer={name}", script="true") for name in "aab"]
    assert [json.loads(result.stdout)["iterations"] for result in results] == [2, 0, 2]
    unlabelled = here.run(*flags, script="true")
    assert (unlabelled.returncode, "--label customer=VALUE" in unlabelled.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "no-such-agent"], "no-such-agent was not found"),
        (["--", "echo hi"], "gets no shell"),
        (["--stall", "3", "--", "true"], "--stall needs --score"),
        (["--budget", "1", "--hard-cap", "--", "true"], "a hard cap needs --gateway"),
        (["--until", "", "--", "true"], "--until"),
    ],
)
def test_a_run_that_cannot_work_is_refused(here, arguments, message):
    result = here.governor("run", *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_program_that_cannot_be_started_fails_at_once(here):
    (here.path / "agent").write_text("#!/no/such/interpreter\n")
    (here.path / "agent").chmod(0o755)
    result = here.governor("run", "--json", "--", "./agent")
    assert (result.returncode, json.loads(result.stdout)["iterations"]) == (5, 1)
    assert "./agent" in result.stderr


def test_a_limit_after_the_command_is_an_error_unless_it_is_the_commands_own(inline):
    misplaced = inline.governor("run", "touch", "ran", "--max-iterations=2")
    assert (misplaced.returncode, "comes after the command" in misplaced.stderr) == (2, True)
    own = inline.governor("run", "--max-iterations", "1", "--", "echo", "--budget")
    assert (own.returncode, own.stdout) == (4, "--budget\n")
