"""The pool's own promises: layers, limits on concurrency, isolation from the trainer, and recovery."""

import asyncio
import concurrent.futures
import os
import signal
import subprocess
import sys
import time

import pytest

from jaxplay.errors import UserError
from jaxplay.sandbox import FaultKind, Sandbox, SandboxConfig, SandboxError, launcher

FAMILY = "import os\ndef pids(): return os.getppid(), os.getpid()"


def processes():
    """Maps each pid to its parent and its state."""
    if sys.platform != "linux":
        rows = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,stat="], text=True).splitlines()
        return {int(pid): (int(parent), state[0]) for pid, parent, state in map(str.split, rows)}
    table = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as file:
                state, parent = file.read().rpartition(")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        table[int(pid)] = int(parent), state
    return table


def running(*pids):
    return [pid for pid, (_, state) in processes().items() if pid in pids and state != "Z"]


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("layer", ["rlimits", "landlock", "seccomp"])
def test_a_missing_layer_is_refused_with_the_way_out(layer):
    with pytest.raises(UserError, match=rf"{layer} \(switched off.*--config\.sandbox\.on_missing_layer=warn"):
        Sandbox(SandboxConfig(disabled_layers=(layer,), preload=())).start()


def test_the_network_namespace_is_optional(needs, make_sandbox):
    needs("rlimits", "landlock", "seccomp")
    assert make_sandbox(on_missing_layer="refuse", disabled_layers=("netns",)).layers == (
        "rlimits",
        "landlock",
        "seccomp",
    )


def test_with_no_layers_the_pool_warns_and_works(monkeypatch, caplog, make_sandbox, run):
    monkeypatch.setenv("JAXPLAY_SANDBOX_DISABLE", "rlimits,landlock, seccomp,netns")
    monkeypatch.setattr(launcher, "_ACKNOWLEDGE", True)  # As on macOS.
    pool = make_sandbox()
    assert pool.layers == ()
    assert "landlock (switched off by JAXPLAY_SANDBOX_DISABLE)" in caplog.text
    assert run("print(6 * 7)", pool).output == "42\n"
    assert run("import os; os._exit(1)", pool).fault.kind == FaultKind.EXIT


@pytest.mark.parametrize(
    "settings",
    [
        {"on_missing_layer": "ignore"},
        {"disabled_layers": ("landlok",)},
        {"preload": "numpy"},
        {"preload": ("no_such_module",)},
        {"max_live": 0},
        {"call_cpu_seconds": 0.0},
    ],
)
def test_a_bad_setting_is_named(make_sandbox, settings):
    with pytest.raises(UserError, match=f"sandbox.{next(iter(settings))}"):
        make_sandbox(**settings)


def test_children_inherit_no_descriptors_or_variables(monkeypatch, make_sandbox, run, tmp_path):
    monkeypatch.setenv("CANARY", "secret")
    code = """
        import os
        def is_open(fd):
            try: return bool(os.fstat(fd))
            except OSError: return False
        def look(): return dict(os.environ), [os.fstat(fd).st_ino for fd in range(2048) if is_open(fd)]
    """
    with open(tmp_path / "held", "w") as held:
        os.set_inheritable(held.fileno(), True)
        variables, files = run(code, make_sandbox(), call="look").value
        assert os.fstat(held.fileno()).st_ino not in files
    assert len(files) == 5  # Standard input, output and error, the channel, and a spare of the output.
    assert not {"CANARY", "HOME", "PATH"} & set(variables)


@pytest.mark.parametrize(
    "path", ["/dev/zero", f"/proc/{os.getpid()}/environ", __file__], ids=["device", "proc", "repo"]
)
def test_devices_the_trainer_and_the_checkout_are_out_of_reach(needs, run, path):
    needs("landlock")
    assert "PermissionError" in run(f"open({path!r}, 'rb')").fault.message


def test_nothing_survives_a_killed_trainer(puppet):
    script = f"""
import asyncio
from jaxplay.sandbox import Sandbox, SandboxConfig

async def main():
    async with Sandbox(SandboxConfig(on_missing_layer="warn", preload=())).open({puppet!r}) as env:
        await env.reset(0)
        step = await env.step("result = f'{{os.getppid()}} {{os.getpid()}}', 0, False, False, {{}}")
        asyncio.get_running_loop().call_later(0.1, lambda: print(step.observation, flush=True))
        await env.step("time.sleep(60)")

asyncio.run(main())
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as trainer:
        pids = [int(pid) for pid in trainer.stdout.readline().split()]
        before = running(*pids)
        trainer.kill()
    assert len(before) == 2
    assert eventually(lambda: not running(*pids))


def test_grading_works_and_times_out_from_any_thread(make_sandbox, run):
    pool = make_sandbox(call_cpu_seconds=0.2, max_runs=1)  # The threads also queue for one slot.

    def grade(answer):
        return run("def score(answer): return int(eval(answer) == 4)", pool, call="score", args=[answer])

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        endless, right, wrong = threads.map(grade, ["9**9**9**9", "2 + 2", "5"], timeout=20)
    assert (endless.fault.kind, right.value, wrong.value) == (FaultKind.TIMEOUT, 1, 0)


def test_bad_runs_leak_no_processes_or_descriptors(make_sandbox, run):
    pool = make_sandbox(call_cpu_seconds=0.01)
    programs = ["while True: pass", "import os; os.fork()", "import os; os._exit(1)", "1 / 0"] * 50
    descriptors = len(os.listdir("/dev/fd"))
    server, _ = run(FAMILY, pool, call="pids").value

    async def all_of_them():
        return await asyncio.gather(*map(pool.run, programs))

    assert sum(result.fault is not None for result in asyncio.run(all_of_them())) >= 150
    assert eventually(lambda: all(parent != server for parent, _ in processes().values()))
    assert eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors)


def test_without_seccomp_a_programs_children_die_with_it(make_sandbox, run):
    code = "import os, time\ndef spawn(): return os.fork() or time.sleep(60)"
    pid = run(code, make_sandbox(disabled_layers=("seccomp",)), call="spawn").value
    assert pid > 0 and eventually(lambda: not running(pid))


def test_a_killed_fork_server_is_the_pools_fault_and_the_pool_recovers(make_sandbox, run, play, puppet):
    pool = make_sandbox()
    server, _ = run(FAMILY, pool, call="pids").value

    async def interrupted():
        async with pool.open(puppet) as env:
            await env.reset(0)
            os.kill(server, signal.SIGKILL)
            with pytest.raises(SandboxError):
                await env.step("time.sleep(0.5); os._exit(0)")  # Only Linux kills it along with the server.
            return await env.reset(0)

    assert asyncio.run(interrupted()).observation == "ready"
    assert run(FAMILY, pool, call="pids").value[0] != server


def test_close_ends_every_process_and_the_next_use_restarts(make_sandbox, run):
    pool = make_sandbox()
    pids = run(FAMILY, pool, call="pids").value
    pool.close()
    assert not running(*pids)
    assert run("print(1)", pool).output == "1\n"


def test_environments_wait_in_order_and_can_still_start_runs(make_sandbox, puppet):
    pool = make_sandbox(max_live=1)
    events = []

    async def job(number):
        async with pool.open(puppet) as env:
            events.append(number)
            await env.reset(0)
            events.append(int((await pool.run(f"print({number})")).output))

    async def jobs():
        tasks = [asyncio.create_task(job(number)) for number in range(5)]
        await asyncio.sleep(0)
        tasks[2].cancel()
        await asyncio.wait(tasks, timeout=20)

    asyncio.run(jobs())
    assert events == [0, 0, 1, 1, 3, 3, 4, 4]


def test_a_cancelled_step_kills_the_program_and_reset_starts_over(sandbox, puppet):
    async def scenario():
        async with sandbox.open(puppet) as env:
            await env.reset(0)
            pid = int((await env.step("result = str(os.getpid()), 0, False, False, {}")).observation)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(env.step("time.sleep(60)"), 0.05)
            with pytest.raises(RuntimeError, match="reset"):
                await env.step("pass")
            return pid, await env.reset(0)

    pid, step = asyncio.run(scenario())
    assert step.observation == "ready" and eventually(lambda: not running(pid))


def test_a_stalled_event_loop_is_not_the_programs_timeout(make_sandbox):
    pool = make_sandbox(call_wall_seconds=1.0)

    async def scenario():
        asyncio.get_running_loop().call_later(0.01, time.sleep, 1.2)
        return await pool.run("import time; time.sleep(0.05); print('x' * 900_000)")

    result = asyncio.run(scenario())
    assert (result.fault, len(result.output)) == (None, 900_001)
