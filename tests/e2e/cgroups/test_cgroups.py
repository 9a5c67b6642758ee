"""Limits with real cgroup v2. They change cgroups, so they run in the virtual machine alone."""

import errno
import os
from pathlib import Path

import pytest
from harness import wait_for
from support import Imitation, config_flags, enforcers, finish, refusing, reported, running

pytestmark = pytest.mark.vm

# in-vm gives this subtree to the user by hand. test_systemd.py has the hosts with systemd.
DELEGATED = Path("/sys/fs/cgroup/delegated")


def jail_cgroups(parent=DELEGATED):
    return list(parent.glob("stockade-????????????"))


def read(cgroup, name):
    return (cgroup / name).read_text().strip()


def make_branch(site, controllers):
    """Makes DELEGATED/NAME/leaf, whose leaf is offered these controllers, and returns the leaf."""
    leaf = DELEGATED / site.root.name / "leaf"
    leaf.mkdir(parents=True)
    (leaf.parent / "cgroup.subtree_control").write_text(controllers)
    return leaf


def joining(cgroup):
    """Options that start the program in this cgroup, whatever its modes become."""
    procs = (cgroup / "cgroup.procs").open("wb", buffering=0)
    return {"preexec_fn": lambda: procs.write(b"0")}


def test_the_kernel_gets_each_limit_and_the_cgroup_goes_with_the_jail(site):
    flags = ["--memory=64M", "--cpus=1.5", "--cpu-weight=300", "--pids=20", "--enforce=strict"]
    with running(site, "echo ready; cat; cat /proc/self/cgroup", *flags) as client:
        [cgroup] = jail_cgroups()
        names = ("memory.max", "memory.swap.max", "cpu.max", "cpu.weight", "pids.max")
        values = [str(64 << 20), "0", "150000 100000", "300", "20"]
        assert [read(cgroup, name) for name in names] == values
        assert int(read(cgroup, "pids.current")) >= 1
        done = finish(client)
    assert (done.returncode, done.stderr) == (0, "")
    assert "delegated" not in done.stdout
    assert jail_cgroups() == []


def test_a_command_over_its_memory_dies_whole_and_says_why(site):
    script = "/probe/probe memory 100; echo survived"
    done, report = reported(site, script, "--memory", "32M", status=137)
    assert done.stdout == "" and "ended at the memory limit of 32M" in done.stderr
    assert (report["ended_by"], enforcers(report)) == ("memory", {"memory": "cgroup"})
    assert 16 << 20 < report["peak_memory_bytes"] < 40 << 20


def test_pids_allows_exactly_so_many(site):
    done, report = reported(site, "exec /probe/probe children 50", "--pids", "10", status=1)
    assert done.stdout == "9\n" and "pids limit of 10" in done.stderr
    assert (report["ended_by"], enforcers(report)) == ("pids", {"pids": "cgroup"})


@pytest.mark.parametrize("has_clone3", [True, False])
def test_a_command_is_born_in_its_cgroup_or_else_moves_there(site, has_clone3):
    """It moves by writing 0 to cgroup.procs, which waits for an RCU grace period."""
    trace = site.root / "trace"
    wrapper = ("strace", "-f", "-o", trace, "-e", "trace=write")
    if not has_clone3:
        wrapper += refusing("clone3", errno.EPERM)
    script, flags = "exec /probe/probe children 50", ("--pids=10", *site.with_probe)
    done = Imitation(site, wrapper=wrapper).sh(script, *flags, status=1)
    assert done.stdout == "9\n" and "pids limit of 10" in done.stderr
    assert (', "0", 1' not in trace.read_text()) == has_clone3


def test_entering_the_cgroup_namespace_leaves_a_command_no_privilege(site):
    site("create", "--pids=20", *site.with_probe, "j")
    script = """sed -n 's/^Cap...:\t//p' /proc/self/status | uniq; cat /proc/self/cgroup
        /probe/probe call clone3; /probe/probe call setns -1; mknod null c 1 3 || echo refused"""
    lines = site("exec", "j", "--", "sh", "-c", script).stdout.split()
    assert lines == ["0" * 16, "0::/command-1", "ENOSYS", "EPERM", "refused"]
    script = "id -u; cat /proc/self/cgroup; mknod null c 1 3"
    assert site("exec", "--root", "j", "--", "sh", "-c", script).stdout == "0\n0::/command-2\n"


def test_processes_that_execute_nothing_have_no_privilege_either(site):
    """A terminal's session leader, and a file operation."""
    site("create", "--pids=20", "j")
    script = """touch closed; chmod 0 closed; test $PPID != 1 && ! cat /proc/$PPID/environ 2>&- &&
        sed -n 's/^Cap...:\t//p' /proc/$PPID/status | uniq"""
    assert site("exec", "-t", "j", "--", "sh", "-c", script).stdout.split() == ["0" * 16]
    assert "Permission denied" in site("cp", "j:closed", site.root / "copy", status=1).stderr


def test_a_symlink_does_not_lead_the_next_command_to_a_directory_that_init_has_open(site):
    """Such as the command's cgroup, which it needs for clone3."""
    site("create", "--pids=20", "j")
    site("exec", "j", "--", "sh", "-c", "for n in $(seq 3 20); do ln -s /proc/self/fd/$n $n; done")
    for fd in range(3, 21):
        done = site("exec", "-w", f"/workspace/{fd}", "j", "--", "ls", status=None)
        assert done.returncode != 0 and f"/workspace/{fd}" in done.stderr, done


def identity(site, *flags):
    script = "grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp)' /proc/self/status; setpriv -d"
    return site.sh(script, *flags).stdout


@pytest.mark.parametrize("flags", ["", "--root"])
def test_a_cgroup_changes_no_credential(site, flags):
    assert identity(site, "--pids=20", *flags.split()) == identity(site, *flags.split())


@pytest.mark.root
@pytest.mark.parametrize("flags", ["", "--root", "--user=0:7", "--user=1234 --groups=7 --root"])
def test_a_cgroup_changes_no_credential_when_root_starts_the_jail(site, flags):
    assert identity(site, "--pids=20", *flags.split()) == identity(site, *flags.split())


def test_the_broker_serves_a_command_in_a_cgroup(site):
    site.write({"kept": "1\n", "open/a": "1\n"})
    site.sh("echo 2 >open/a && ! echo 2 >kept", "--name", "j", "--pids=20", "--read=kept")
    assert site.changes("j") == {"open/a": "M"}


def test_a_jail_with_no_user_namespace_to_spare_still_has_its_cgroup(site):
    """The imitation takes one, the keeper one and the jail one."""
    host = Imitation(site, "echo 3 >/proc/sys/user/max_user_namespaces")
    assert host.sh("cat /proc/self/cgroup", "--pids=20").stdout == "0::/command-1\n"


def test_a_command_starts_in_a_cgroup_that_the_host_has_paused_or_killed(site):
    site("create", "--pids=5", "j")
    site("start", "j")
    [cgroup] = jail_cgroups()
    (cgroup / "cgroup.freeze").write_text("1")
    with site.start("exec", "j", "--", "echo", "hi") as client:
        wait_for(lambda: read(cgroup, "pids.current") == "1")
        (cgroup / "cgroup.freeze").write_text("0")
        assert finish(client).stdout == "hi\n"
    (cgroup / "cgroup.kill").write_text("1")
    assert site("exec", "j", "--", "cat", "/proc/self/cgroup").stdout == "0::/command-2\n"


def test_a_nested_namespace_cannot_mount_the_jails_cgroup(site):
    script = """mkdir /tmp/m; /probe/probe call clone3; unshare -Ur --cgroup true || echo refused
        unshare -Urm sh -c 'mount -t tmpfs none /tmp/m && ! mount -t cgroup2 none /tmp/m'"""
    done = site.sh(script, "--nested", "--frozen", "--pids=20", *site.with_probe)
    assert done.stdout.split() == ["ENOSYS", "refused"]


def test_a_jail_at_its_pids_limit_takes_one_more_command(site):
    site("create", "--pids=1", "j")
    with site.start("exec", "j", "--", "sh", "-c", "echo ready; exec cat") as client:
        assert client.stdout.readline()
        done = site("exec", "j", "--", "cat", "/proc/self/cgroup")
        assert (done.stdout, done.stderr) == ("0::/command-2\n", "")
        finish(client)


def test_a_busy_command_is_throttled(site):
    with running(site, "echo ready; while :; do :; done", "--cpus", "0.2") as client:
        [cgroup] = jail_cgroups()
        # The command's cgroup repeats the limit, and either may be the one that throttles.
        both = [cgroup, *cgroup.glob("command-*")]
        assert wait_for(lambda: any("nr_throttled 0" not in read(c, "cpu.stat") for c in both))
        client.kill()
    assert wait_for(lambda: not jail_cgroups())


def test_each_limit_says_what_enforces_it_when_only_some_are_delegated(site):
    inside = joining(make_branch(site, "+pids"))
    flags = ("--memory=1G", "--pids=20", "--cpus=1")
    done, report = reported(site, "true", *flags, **inside)
    assert enforcers(report) == {"memory": "watchdog", "cpus": "affinity", "pids": "cgroup"}
    assert "the memory controller is not delegated" in done.stderr and "pids" not in done.stderr
    site.sh("true", "--pids=20", "--enforce=strict", **inside)
    assert "memory" in site.sh("true", *flags, "--enforce=strict", status=125, **inside).stderr
    limits = next(item for item in site.json("doctor", **inside) if item["check"] == "limits")
    assert limits["result"] == "weak" and "lacks: memory cpu" in limits["detail"]


def test_a_configured_cgroup_is_the_parent(site):
    leaf = make_branch(site, "+memory +pids +cpu")
    flags = config_flags(site, f"[limits]\ncgroup = {leaf}\npids = 20\n")
    with running(site, "echo ready; cat", *flags) as client:
        assert [read(cgroup, "pids.max") for cgroup in jail_cgroups(leaf)] == ["20"]
        finish(client)
    flags = config_flags(site, "[limits]\ncgroup = /sys/fs/cgroup\n")
    assert "not delegated to you" in site.sh("true", *flags, status=125).stderr


def test_a_jail_stays_under_its_callers_limits(site):
    leaf = make_branch(site, "+memory +pids +cpu")
    (leaf / "pids.max").write_text("15")
    script = "exec /probe/probe children 50"
    done, report = reported(site, script, "--pids=100", "--memory=1G", status=1, **joining(leaf))
    assert int(done.stdout) < 15
    assert set(enforcers(report).values()) == {"cgroup"}


def test_a_lone_delegated_cgroup_is_used_as_in_a_container(site):
    own = make_branch(site, "+memory +pids +cpu")
    inside = joining(own)
    own.parent.chmod(0o555)
    with running(site, "echo ready; cat", "--memory=1G", "--enforce=strict", **inside) as client:
        assert len(jail_cgroups(own)) == 1
        assert str(client.pid) in read(own / "stockade.callers", "cgroup.procs").split()
        assert finish(client).returncode == 0


def test_a_unit_is_left_alone_when_its_manager_cannot_be_asked(site):
    """As in a sandbox that hides /run. A user can write every cgroup of their own manager."""
    manager = make_branch(site, "+memory +pids +cpu") / f"user@{os.getuid()}.service"
    unit = manager / "terminal.scope"
    unit.mkdir(parents=True)
    for cgroup in (manager.parent, manager):
        (cgroup / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    done, report = reported(site, "true", "--memory=1G", **joining(unit))
    assert enforcers(report) == {"memory": "watchdog"} and "terminal.scope" in done.stderr
    assert read(unit, "cgroup.subtree_control") == ""


def test_doctor_finds_nothing_lacking_but_a_newer_landlock(site):
    lines = site("doctor").stdout.splitlines()
    assert {line.split()[0] for line in lines if "are within reach" not in line} == {"ok"}


@pytest.mark.root
@pytest.mark.parametrize("flags", [(), ("--user", "1000")])
def test_cgroups_bind_a_jail_that_root_starts(site, flags):
    done, report = reported(site, "exec /probe/probe children 50", "--pids=10", *flags, status=1)
    assert (done.stdout, enforcers(report)) == ("9\n", {"pids": "cgroup"})
