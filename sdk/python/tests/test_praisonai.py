import asyncio
import socket
from types import SimpleNamespace

from stockade.compat.praisonai import ResourceLimits, SandboxResult, SandboxStatus, StockadeSandbox
from support import ALL_BYTES, AWKWARD


async def test_life_cycle(site, monkeypatch):
    sandbox = StockadeSandbox()
    assert (sandbox.is_available, sandbox.sandbox_type) == (True, "stockade")
    assert (await sandbox.read_file("a"), await sandbox.list_files()) == (None, [])
    results = await asyncio.gather(*(sandbox.run_command(f"touch {n}") for n in range(3)))
    assert all(result.success for result in results)
    assert await sandbox.list_files() == ["/0", "/1", "/2"]
    assert site.jails() == [sandbox.get_status()["sandbox_id"]]
    await sandbox.reset()
    assert (sandbox.get_status()["running"], await sandbox.list_files()) == (True, [])
    for end in (sandbox.stop, sandbox.cleanup):
        await sandbox.start()
        await end()
        assert (sandbox.get_status()["running"], site.jails()) == (False, [])
    monkeypatch.setenv("STOCKADE_BIN", "/no/such")
    assert not sandbox.is_available
    failed = await sandbox.execute("1")
    assert failed.status == SandboxStatus.FAILED and "/no/such" in failed.error


async def test_executions():
    async with StockadeSandbox(SimpleNamespace(env={"A": "1"})) as sandbox:
        result = await sandbox.execute(
            "echo $A$B; pwd >&2; exit 3", "bash", None, {"B": "2"}, "/tmp"
        )
        assert (result.status, result.exit_code, result.success) == ("completed", 3, False)
        assert result.output == "12\n\n[stderr]\n/tmp\n"
        assert result.started_at + result.duration_seconds == result.completed_at
        assert SandboxResult.from_dict(result.to_dict()) == result
        assert (
            await sandbox.execute("print(6 * 7)", limits=ResourceLimits.minimal())
        ).stdout == "42\n"
        assert (await sandbox.run_command(["printf", "%s", AWKWARD])).stdout == AWKWARD
        assert (await sandbox.execute("1", "cobol")).status == SandboxStatus.FAILED
        assert (await sandbox.run_command(["no-such"])).status == SandboxStatus.FAILED


async def test_files(site):
    script = "import sys; print(sys.argv[1:])"
    site.write({"host.py": script, "private.txt": "print('private')"})
    async with StockadeSandbox() as sandbox:
        assert await sandbox.write_file("/d/a.py", script) and await sandbox.write_file(
            "b", ALL_BYTES
        )
        assert not await sandbox.write_file("../a", "")
        assert (await sandbox.read_file("/b"), await sandbox.read_file("c")) == (ALL_BYTES, None)
        for path in ("/d/a.py", "d/a.py", str(site.code / "host.py")):
            assert (await sandbox.execute_file(path, [AWKWARD])).stdout == f"{[AWKWARD]}\n"
        refused = await sandbox.execute_file(str(site.code / "private.txt"))
        assert refused.status == SandboxStatus.FAILED and "not found" in refused.error
        assert (await sandbox.list_files(), await sandbox.list_files("d")) == (
            ["/b", "/d/a.py"],
            ["/d/a.py"],
        )


async def test_limits_bind_one_call():
    hog = "import time; a = b'x' * (200 << 20); time.sleep(50)"
    async with StockadeSandbox() as sandbox:
        slow = await sandbox.run_command("sleep 999", ResourceLimits(timeout_seconds=0.1))
        assert (slow.status, slow.success) == (SandboxStatus.TIMEOUT, False)
        large = await sandbox.execute(hog, limits=ResourceLimits(memory_mb=32))
        assert (large.status, large.metadata["ended_by"]) == (SandboxStatus.KILLED, "memory")
        assert (await sandbox.execute("a = b'x' * (50 << 20)")).success
    assert ResourceLimits.from_dict({"memory_mb": 512, "other": 1}) == ResourceLimits.standard()
    assert ResourceLimits.generous().to_dict()["network_enabled"]


async def test_a_call_never_has_more_network_than_it_asks_for():
    generous = ResourceLimits.generous()
    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        async with StockadeSandbox() as closed, StockadeSandbox(limits=generous) as opened:
            assert (await closed.execute(dial, "bash")).exit_code == 1
            assert (await opened.execute(dial, "bash")).success
            assert "network" in (await opened.execute(dial, "bash", ResourceLimits())).error
