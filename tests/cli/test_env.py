import io

import pytest

from jaxplay.methods.spade import samples

WARN = "--config.sandbox.on_missing_layer=warn"
RESET = "class AEnv:\n    def reset(self, seed=None): return 'hi', {}\n    def step(self, action): "

# Each program, with a part of the reason to reject it.
PROGRAMS = {
    RESET + "return 'ok', 0, False, False, {}": None,
    RESET + "return action.split('{')[1], 0, False, False, {}": None,  # It only fails on a bare action.
    "": "Env",
    "def broken(:": "SyntaxError",
    RESET.replace("'hi'", "' '") + "pass": "empty observation",
    RESET.replace("'hi'", "str(1 / (seed - 123))") + "return 'ok', 0, True, False, {}": "reset(seed=123)",
    RESET + "return 'ok', 1 / ('42' not in action), False, False, {}": "ZeroDivisionError",
    RESET + "return 'ok', 0, False": "malformed",
    RESET + "return 'ok', 11, True, False, {}": "reward",
    RESET + "return 'ok', float('nan'), True, False, {}": "reward",
    RESET + "return ('ok', 0, False, False, {}) if '{' in action else __import__('os')._exit(1)": "step('1')",
    RESET + "return 'ok', 0.5, True, False, {}": "does not depend on the actions",
}


def test_check_gives_a_line_for_each_file_and_succeeds_whatever_they_hold(jaxplay, tmp_path):
    files = [tmp_path / f"{i}.py" for i in range(len(PROGRAMS))]
    for file, code in zip(files, PROGRAMS, strict=True):
        file.write_text(code)
    result = jaxplay("env", "check", *files, "--json", WARN)
    assert result.status == 0
    for line, file, reason in zip(result.lines, files, PROGRAMS.values(), strict=True):
        assert (line["file"], line["valid"]) == (str(file), reason is None)
        assert (reason or "") in line["reason"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_program_is_read_as_editors_save_it(jaxplay, game, tmp_path, encoding):
    (tmp_path / "door.py").write_text(game.read_text("utf-8"), encoding, newline="\r\n")
    result = jaxplay("env", "play", tmp_path / "door.py", "--action", "x", "--json", WARN)
    assert "Café" in result.lines[0]["observation"]


def test_play_prints_the_reset_and_each_step_until_the_game_ends(jaxplay, game):
    words = (
        "env",
        "play",
        game,
        "--seed",
        7,
        "--action",
        "no",
        "--action",
        "So \\boxed{open}.",
        "more",
        "--json",
        WARN,
    )
    result = jaxplay(*words)
    assert result.status == 0
    assert result.lines[0]["observation"].startswith("Door 7.")
    assert result.lines[1:] == [
        {"observation": "You said no", "reward": 0, "done": False},
        {"observation": "You said \\boxed{open}", "reward": 1, "done": True},
    ]
    assert jaxplay(*words).lines == result.lines


def test_play_reads_typed_actions_and_shows_control_codes_as_text(jaxplay, game, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a\x1b[2J\n\\boxed{open}\n"))
    result = jaxplay("env", "play", game, WARN)
    assert result.lines[1:] == ["You said a\\x1b[2J", "You said \\boxed{open}", "[reward 1, done]"]


def test_play_reports_a_program_that_fails(jaxplay, tmp_path):
    (tmp_path / "a.py").write_text(RESET + "return 1 / 0")
    result = jaxplay("env", "play", tmp_path / "a.py", "--action", "x", "--json", WARN)
    assert (result.status, len(result.lines)) == (2, 1)
    assert "ZeroDivisionError" in result.err


def test_check_can_leave_out_a_guard_and_compare_with_earlier_programs(jaxplay, game, tmp_path):
    (tmp_path / "a.py").write_text(RESET + "return 'ok', 0.5, True, False, {}")
    options = ("--without", "actions_matter", "--memory", game.parent, "--json", WARN)
    constant, copy = jaxplay("env", "check", tmp_path / "a.py", game, *options).lines
    assert (constant["valid"], copy["valid"]) == (True, False)
    assert "100% of its code with door.py" in copy["reason"]


def test_play_shows_a_back_ends_tools_and_runs_calls(jaxplay, tmp_path):
    (tmp_path / "a.py").write_text(samples.BACK_END)
    actions = ('<tool_call>{"name": "show_account"}</tool_call>', "<answer>done</answer>")
    start, account, refusal = jaxplay("env", "play", tmp_path / "a.py", "--action", *actions, "--json", WARN).lines
    assert start["tools"][0]["function"]["name"] == "find_book"
    assert ('"fine":' in account["observation"], "1 of 3" in refusal["observation"]) == (True, True)
