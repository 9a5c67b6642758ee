"""Known ways in which jails have failed, where no other file tries them. See confinement.py."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import STOCKADE, child_named, processes, tree, wait_for
from reviewing import inside, open_session
from support import config_flags, endless_input, long_sleep, reported, running, without_cgroups


@pytest.fixture
def leaky(site):
    """A running jail, whose keeper was started with a directory of the host's left open."""
    site.write({"private": "secret"}, under=site.home)
    directory = os.open(site.home, os.O_RDONLY)
    site("create", "j")
    site("start", "j", pass_fds=[directory], stdin=directory)
    os.close(directory)
    return site


def test_no_descriptor_reaches_a_later_command_or_a_session(leaky):
    listing = "ls /proc/$$/fd; :"
    assert inside(leaky, listing).split() == ["0", "1", "2"]
    targets = leaky("session", "exec", open_session(leaky), "readlink /proc/$$/fd/*", status=None)
    assert "pipe:" in targets.stdout or "/dev/" in targets.stdout
    assert str(leaky.root) not in targets.stdout


def test_init_holds_no_host_directory_that_could_serve_as_a_workdir(leaky):
    """CVE-2024-21626. A command is born with all of init's descriptors."""
    kind = ("j", "--", "stat", "-fc", "%T", ".")
    found = {
        leaky("exec", "-w", f"/proc/self/fd/{fd}", *kind, status=None).stdout for fd in range(16)
    }
    assert found == {""}


@pytest.mark.parametrize("program", ["in place", "deleted"])
def test_the_program_that_init_runs_from_cannot_be_changed(site, program):
    """CVE-2019-5736. A command can name /proc/self/exe as its interpreter."""
    copy = shutil.copy(STOCKADE, site.root / "stockade")
    with open(copy, "rb") as opened:
        hosts = os.fstat(opened.fileno())
        if program == "deleted":
            os.unlink(copy)
        run = f"/proc/self/fd/{opened.fileno()}"
        site("create", "j")
        site.host(run, "start", "j", pass_fds=[opened.fileno()])
    exe = f"/proc/{child_named(site.json('status', 'j')['keeper_pid'], 'stockade-init')}/exe"
    assert os.statvfs(exe).f_flag & os.ST_RDONLY or not os.path.samestat(os.stat(exe), hosts)


def test_a_command_cannot_disable_the_init_that_has_to_end_it(site):
    host, (sleep, marker) = without_cgroups(site), long_sleep()
    host("create", "j")
    # So many pids are used up that only a listing of /proc finds the sleep.
    script = f"prlimit --pid 1 --nofile=3; for i in $(seq 80); do (:); done; {sleep}; :"
    host("exec", "--timeout=2s", "j", "--", "sh", "-c", script, status=124)
    assert not processes(marker)


def test_a_nested_namespace_can_undo_no_mount(site):
    site.write({".env": "secret", "fixed": "host", "shared/": ""})
    site.write({"shared/": ""}, under=site.root)
    flags = config_flags(site, "[seccomp]\nallow = unshare mount umount2 mount_setattr\n")
    script = """echo in; for path in /all/code /all/state /workspace; do umount -l $path; done
        for path in /all /workspace; do mount -o remount,bind,rw $path; done
        mount --bind /all /tmp; cat /all/code/.env /tmp/code/.env /all/state/format
        echo jail >fixed; echo jail >/all/new; cat fixed"""
    nested = ("unshare", "--user", "--mount", "--keep-caps", "sh", "-c", script)
    done = site("run", "--rm", *flags, "--read=fixed", "--mount-ro", f"{site.root}:/all", *nested)
    assert done.stdout == "in\nhost" and not (site.root / "new").exists()


@pytest.mark.root
def test_a_device_in_a_mounted_directory_is_dead(site):
    site.write({"shared/": ""}, under=site.root)
    os.mknod(site.root / "shared/zero", 0o20666, os.makedev(1, 5))
    kinds = ("ro", "rw", "overlay")
    flags = [f"--mount-{kind}={site.root}/shared:/{kind}" for kind in kinds]
    done = site("run", "--rm", *flags, "head", "-qc1", *(f"/{k}/zero" for k in kinds), status=1)
    assert done.stdout == "" and done.stderr.count("Permission denied") == len(kinds)


@pytest.mark.parametrize("network", ["none", "host"])
def test_no_setting_of_the_kernels_is_writable(site, network):
    """It only asks. The last pid is the jail's own, and a pressure file only takes a watch."""
    script = "find /proc/[a-z]* /sys -type f -writable 2>/dev/null; echo done"
    *found, last = site.sh(script, "--net", network).stdout.split()
    harmless = ("/proc/sys/kernel/ns_last_pid", "/proc/pressure/")
    assert last == "done" and [path for path in found if not path.startswith(harmless)] == []


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"], process_group=0) as process:
        yield process
        process.kill()


def test_no_signal_reaches_a_process_outside(site, bystander):
    """The client is in the bystander's process group, which `kill 0` would reach."""
    script = f"trap '' TERM; kill -0 {bystander.pid} && echo seen; kill 0; echo sent"
    assert site.sh(script, process_group=bystander.pid).stdout == "sent\n"
    bystander.kill()
    assert bystander.wait() == -9


@pytest.mark.vm
def test_calls_for_all_of_a_users_processes_stop_at_the_jail(site, bystander):
    def priorities():
        return site.host("sh", "-c", "ps -o nice= $0; ionice -p $0", bystander.pid).stdout

    before, uid = priorities(), os.getuid()
    site.sh(f"renice -n 7 -u {uid}; ionice -c 3 -u {uid}; kill -TERM -1; test $(nice) = 7")
    assert priorities() == before and bystander.poll() is None


SWAPPING = """echo ready; while :; do
    mkdir -p real; echo jail >real/a; ln -sfn {outside} link
    rm -rf d; mv real d; mv d real; mv -T link d
done 2>/dev/null"""


def test_links_that_are_swapped_during_apply_and_cp_lead_nowhere(site):
    outside = site.root / "outside"
    site.write({"outside/a": "secret", "in/d/a": "host", "out/": ""}, under=site.root)
    before = tree(outside, times=True)

    def carry_both_ways():
        """Each may fail, as the files move. True once something has arrived."""
        site("apply", "--force", "j", status=None)
        site("cp", f"{site.root}/in/.", "j:", status=None)
        site("cp", "j:.", site.root / "out", status=None)
        assert "secret" not in site("diff", "j", status=None).stdout
        return tree(site.code) and tree(site.root / "out")

    with running(site, SWAPPING.format(outside=outside), "--name", "j"):
        for _ in range(8):
            wait_for(carry_both_ways)
    assert tree(outside, times=True) == before
    for directory in (site.code, site.root / "out"):
        assert b"secret" not in [content for _, content in tree(directory).values()]


def test_a_process_that_keeps_forking_to_get_away_ends_with_its_command(site):
    def last_pid():
        return int(inside(host, "echo $$"))

    host = without_cgroups(site)
    host("create", *site.with_probe, "j")
    script = "for i in 1 2 3; do setsid /probe/probe hop; done; sleep 600"
    host("exec", "--timeout=500ms", "j", "--", "sh", "-c", script, status=124)
    first = last_pid()
    assert last_pid() - first == 1


@pytest.mark.parametrize("limit, action", [("memory", "memory 30"), ("disk", "files 40")])
def test_the_watchdog_sees_a_process_whose_first_thread_has_ended(site, limit, action):
    script, flags = f"/probe/probe headless {action}", (f"--{limit}=10M", "--timeout=60s")
    with endless_input() as reader:
        _, report = reported(without_cgroups(site), script, *flags, stdin=reader, status=None)
    assert report["ended_by"] == limit


def test_a_flood_of_output_takes_no_memory_outside(site):
    def peak(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10

    with running(site, "exec yes", "--name", "j", text=False) as client:
        for _ in range(64):
            assert len(client.stdout.read(1 << 20)) == 1 << 20
        assert max(peak(client.pid), peak(site.json("status", "j")["keeper_pid"])) < 16 << 20


def test_a_flood_of_refusals_does_not_fill_the_disk(site):
    deep = "/".join(["d" * 250] * 14)
    site.write({f"{deep}/": ""})
    script = f"for i in $(seq 1500); do true >{deep}/new; done 2>/dev/null; :"
    site.sh(script, "--name", "j", "--read", "d*")
    assert (site.state / "jails/j/log").stat().st_size < 4.1 * (1 << 20)
    assert "the log is full" in site("log", "j").stdout


@pytest.mark.parametrize("change", ["-x 0", "-Sx 5"])
def test_a_command_cannot_shed_the_tag_by_which_the_watchdog_ends_it(site, change):
    script = f"exec bash -c 'ulimit {change}; exec /probe/probe files 40'"
    with endless_input() as reader:
        _, report = reported(site, script, "--disk=10M", "--timeout=60s", stdin=reader, status=None)
    assert report["ended_by"] == "disk"
