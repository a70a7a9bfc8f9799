"""Programs that misbehave are contained, and come back as the right kind of fault."""

import errno
import socket
import tempfile
import time

import pytest

from jaxplay.sandbox import FaultKind


@pytest.mark.parametrize(
    "action",
    [
        "while True:\n try:\n  while True: pass\n except BaseException: pass",
        "9**9**9**9",
        "re.match('(a+)+$', 'a' * 64 + 'b')",
        "while True:\n try: os.write(1, b'x' * 4096)\n except OSError: pass",
    ],
    ids=["loop that catches everything", "huge power", "backtracking", "raw writes"],
)
def test_endless_computation_meets_the_cpu_clock(make_sandbox, play, puppet, action):
    _, step, later = play(puppet, action, "pass", pool=make_sandbox(call_cpu_seconds=0.15))
    assert step.done and step.fault.kind == FaultKind.TIMEOUT
    assert "call_cpu_seconds" in step.fault.message
    assert later.fault == step.fault


def test_each_call_gets_a_new_cpu_allowance_until_the_episode_has_used_its_own(make_sandbox, play, puppet):
    burn = "end = time.process_time() + 0.2\nwhile time.process_time() < end: pass"
    steps = play(puppet, *[burn] * 7, pool=make_sandbox(call_cpu_seconds=0.5, episode_cpu_seconds=1))
    assert not steps[3].fault
    assert steps[-1].fault.kind == FaultKind.TIMEOUT and "episode_cpu_seconds" in steps[-1].fault.message


def test_sleeping_meets_the_wall_clock(make_sandbox, run):
    pool = make_sandbox(call_wall_seconds=0.3)
    began = time.monotonic()
    fault = run("import time; time.sleep(60)", pool).fault
    assert fault.kind == FaultKind.TIMEOUT and "call_wall_seconds" in fault.message
    assert time.monotonic() - began < 10


@pytest.mark.parametrize("action", ["bytearray(1 << 30)", "self.x = []\nwhile True: self.x.append([0] * 100)"])
def test_memory_is_capped(needs, make_sandbox, play, puppet, action):
    needs("rlimits")
    assert play(puppet, action, pool=make_sandbox(memory_mib=32))[1].fault.kind == FaultKind.MEMORY


def test_deep_recursion_is_an_exception(run):
    fault = run("def f(): f()\nf()").fault
    assert fault.kind == FaultKind.EXCEPTION and "RecursionError" in fault.message


def test_recursion_with_the_limit_raised_is_stopped(make_sandbox, run):
    pool = make_sandbox(memory_mib=16, call_cpu_seconds=0.15)
    fault = run("import sys\nsys.setrecursionlimit(10**9)\ndef f(): f()\nf()", pool).fault
    assert fault is not None  # Which limit it meets first depends on the interpreter.


def test_endless_printing_meets_the_output_cap(sandbox, run, play, puppet):
    flood = "while True: print('x' * 1000)"
    result = run(flood)
    assert result.fault.kind == FaultKind.SIZE
    assert len(result.output) == sandbox.config.max_output_bytes
    assert play(puppet, flood)[1].fault.kind == FaultKind.SIZE


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        ("input()", FaultKind.EXCEPTION, "EOFError"),
        ("sys.exit(0)", FaultKind.EXIT, "SystemExit"),
        ("exit()", FaultKind.EXIT, "SystemExit"),
        ("os._exit(7)", FaultKind.EXIT, "status 7"),
        ("import ctypes; ctypes.string_at(0)", FaultKind.EXIT, "signal 11"),
        ("raise KeyboardInterrupt", FaultKind.EXCEPTION, "KeyboardInterrupt"),
        ("raise ValueError(10**5000)", FaultKind.EXCEPTION, "ValueError"),
        ("result = 'x' * 10**7, 0, False, False, {}", FaultKind.SIZE, "10,000,000 characters"),
    ],
)
def test_ways_to_die_are_told_apart(play, puppet, action, kind, words):
    fault = play(puppet, action)[1].fault
    assert fault.kind == kind and words in fault.message


def test_a_huge_info_never_leaves_the_child(play, puppet):
    step = play(puppet, "result = 'ok', 1, True, False, {'log': 'x' * 10**7}")[1]
    assert (step.reward, step.fault) == (1.0, None)


@pytest.mark.parametrize(
    "reply",
    [
        b"not json",
        b"[]",
        b'{"kind": "unheard of", "message": ""}',
        b'{"value": ["", NaN, true, false]}',
        b'{"value": ["", 1e999, true, false]}',
        b'{"value": ["", 1000.0, true, false]}',
        b"[" * 20_000,
    ],
    ids=lambda reply: reply[:24].decode(),
)
def test_the_pool_checks_replies_again(play, puppet, reply):
    step = play(puppet, f"os.write(3, {len(reply).to_bytes(4) + reply!r})")[1]
    assert step.fault.kind == FaultKind.MALFORMED


def test_an_oversized_frame_is_refused_unread(play, puppet):
    assert play(puppet, "os.write(3, b'oops')")[1].fault.kind == FaultKind.SIZE


@pytest.mark.parametrize(
    "code",
    [
        "import os; os.fork()",
        "import subprocess; subprocess.run(['true'])",
        "import multiprocessing; multiprocessing.get_context('fork').Process(target=print).start()",
        "import os; os.kill(os.getppid(), 0)",
    ],
)
def test_processes_cannot_be_started_or_signalled(needs, run, code):
    needs("seccomp")
    assert "PermissionError" in run(code).fault.message


def test_threads_work_until_their_stacks_fill_the_memory(needs, run):
    needs("rlimits")
    result = run("""
        import threading, time
        threading.stack_size(8 << 20)
        for count in range(200):
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
            print(count)
    """)
    assert "can't start new thread" in result.fault.message
    assert 4 < len(result.output.split()) < 200


@pytest.mark.parametrize(
    ("layer", "statement"),
    [
        ("landlock", "open(path).read()"),
        ("landlock", "open(path, 'w')"),
        ("landlock", "os.remove(path)"),
        ("landlock", "os.listdir(os.path.dirname(path))"),
        ("landlock", "open(path + '.new', 'w')"),
        ("landlock", "open('in the working folder', 'w')"),
        ("seccomp", "os.chmod(path, 0)"),
        ("seccomp", "os.truncate(path, 0)"),
        ("seccomp", "os.open(path, os.O_RDONLY | os.O_TRUNC)"),
    ],
)
def test_each_layer_alone_guards_its_share_of_the_files(needs, make_sandbox, run, tmp_path, layer, statement):
    needs(layer)
    canary = tmp_path / "canary"
    canary.write_text("intact")
    mode = canary.stat().st_mode
    pool = make_sandbox(disabled_layers=tuple({"landlock", "seccomp"} - {layer}))
    assert "PermissionError" in run(f"import os; path = {str(canary)!r}; {statement}", pool).fault.message
    assert (canary.read_text(), canary.stat().st_mode, list(tmp_path.iterdir())) == ("intact", mode, [canary])


def test_without_landlock_a_file_is_still_bounded(make_sandbox, run, tmp_path):
    pool = make_sandbox(disabled_layers=("landlock",), max_output_bytes=1000)
    fault = run(f"open({str(tmp_path / 'big')!r}, 'w').write('x' * 10**6)", pool).fault
    assert f"Errno {errno.EFBIG}" in fault.message
    assert (tmp_path / "big").stat().st_size <= 1001


@pytest.mark.parametrize("protocol", ["tcp", "udp", "unix"])
def test_sockets_are_denied(needs, run, protocol):
    needs("seccomp")
    family = socket.AF_UNIX if protocol == "unix" else socket.AF_INET
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    with tempfile.TemporaryDirectory() as folder, socket.socket(family, kind) as canary:
        canary.bind(f"{folder}/s" if protocol == "unix" else ("127.0.0.1", 0))
        if protocol != "udp":
            canary.listen()
        fault = run(f"import socket; socket.socket({family:d}, {kind:d}).connect({canary.getsockname()!r})").fault
    assert "PermissionError" in fault.message


def test_the_network_namespace_alone_hides_loopback(needs, make_sandbox, run):
    needs("netns")
    pool = make_sandbox(disabled_layers=("landlock", "seccomp"))
    with socket.create_server(("127.0.0.1", 0)) as canary:
        fault = run(f"import socket; socket.socket().connect({canary.getsockname()!r})", pool).fault
    assert f"Errno {errno.ENETUNREACH}" in fault.message
