"""--nested: real sandboxes run in a jail, and each promise still holds for them."""

import socket

import pytest
from harness import processes, tree, wait_for
from support import Imitation, config_flags, long_sleep, need, running, without_cgroups

NESTED = ("--nested", "--frozen")
UNSHARE = "unshare --map-root-user --mount"
BWRAP = (
    "bwrap --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --hostname inner "
    "--ro-bind / / --proc /proc --dev /dev --tmpfs /run"
)


@pytest.fixture(autouse=True)
def sandboxes(site):
    need(site, "bwrap", "unshare")


def with_capabilities(site, script, *flags, **options):
    """Runs shell text as root of new user and mount namespaces, in a jail."""
    command = (*UNSHARE.split(), "sh", "-c", script)
    return site("run", "--name", "j", *NESTED, *flags, "--", *command, **options)


@pytest.mark.also_vm
def test_bubblewrap_runs_only_with_the_flag_which_is_announced(site):
    script = f"{BWRAP} sh -c 'hostname; echo /proc/[0-9]*'"
    done = site.sh(script, *NESTED)
    assert done.stdout == "inner\n/proc/1 /proc/2\n" and "--nested lets commands" in done.stderr
    assert "--nested" not in site.sh(script, "--frozen", status=1).stderr


@pytest.mark.root
def test_root_has_to_name_a_user(site):
    assert "--user" in site.sh("true", *NESTED, status=125).stderr
    site.sh(f"{BWRAP} true", *NESTED, "--user=1234")


def test_the_jails_own_namespaces_stay_as_they_are(site):
    script = "! mount -t tmpfs none /tmp && ! hostname other && ! /usr/sbin/chroot / true"
    site.sh(script, *NESTED)


def test_writes_are_staged_and_read_only_mounts_stay_so(site):
    site.write({"a": "1\n"})
    site.write({"given/f": "1\n"}, under=site.root)
    before = tree(site.code), tree(site.root / "given")
    script = """set -e; echo 2 >a; mkdir /tmp/b; mount --bind /given /tmp/b
        for place in /given /tmp/b; do
            mount -o remount,bind,rw $place && exit 1
            (echo 2 >$place/f) && exit 1
        done; true"""
    with_capabilities(site, script, "--mount-ro", f"{site.root}/given:/given")
    assert (tree(site.code), tree(site.root / "given")) == before
    assert site.changes("j") == {"a": "M"}


@pytest.mark.parametrize("inside", ["codebase", "mount"])
def test_a_writable_mount_with_something_to_protect_is_refused(site, inside):
    site.write({"out/": "", "other": ""}, under=site.root)
    (site.root / "work").mkdir()
    code = site.code.rename(site.root / "work/code")
    out = ("--mount-rw", f"{site.root}/out:/out")
    flags = {
        "codebase": ("--mount-rw", f"{site.root}/work:/work"),
        "mount": (*out, "--mount-ro", f"{site.root}/other:/out/other"),
    }[inside]
    done = site.sh("true", *NESTED, *flags, cwd=code, status=125)
    assert "could then move or replace" in done.stderr
    site.sh(f"{UNSHARE} touch /out/new", *NESTED, *out, cwd=code)
    assert (site.root / "out/new").exists()


def test_capabilities_show_no_hidden_byte(site):
    site.write({".env": "CANARY", "listed": "CANARY", "plain": "shown"})
    script = """mkdir /tmp/bound /tmp/merged /tmp/empty
        mount --bind /workspace /tmp/bound
        mount -t overlay -o lowerdir=/workspace:/tmp/empty none /tmp/merged
        for place in /workspace /tmp/bound /tmp/merged; do
            cat $place/plain $place/.env $place/listed
        done; true"""
    done = with_capabilities(site, script, "--view", "listed")
    assert done.stdout.replace("\0", "") == "shown" * 3


def test_what_a_mount_covers_stays_covered(site):
    site.write({".env": "CANARY"})
    site.write({"plain": "shown"}, under=site.root)
    script = """mkdir /tmp/bound /tmp/merged /tmp/empty
        umount -l /around/code; umount -l /around/state
        mount --bind /around /tmp/bound
        mount -t overlay -o lowerdir=/around:/tmp/empty none /tmp/merged
        for place in /around /tmp/bound /tmp/merged; do
            cat $place/plain $place/code/.env; ls $place/state
        done; true"""
    done = with_capabilities(site, script, "--mount-ro", f"{site.root}:/around")
    assert done.stdout == "shown"


def test_a_live_directory_is_refused(site):
    done = site.sh("echo ran", "--nested", status=125)
    assert done.stdout == "" and "--frozen" in done.stderr and site.jails() == []
    site.sh(f"{UNSHARE} true", "--nested", "--empty")


def test_mixed_rules_hold_and_the_broker_leaves_a_nested_sandbox_alone(site):
    site.write({"kept": "1\n", "open/a": "1\n"})
    script = f"""set -e; echo 2 >open/a
        unshare --map-root-user sh -c 'echo >open/b; ! echo 2 >kept'
        {UNSHARE} sh -c '! mount -o remount,bind,rw /workspace && ! echo 2 >kept'
        {BWRAP} sh -c '! echo >/workspace/open/c'
        {BWRAP} --tmpfs /workspace/open touch /workspace/open/d"""
    done = site.sh(script, "--name", "j", *NESTED, "--read", "kept")
    assert "the whole workspace is read-only" in done.stderr
    assert site.changes("j") == {"open/a": "M", "open/b": "A"}


def test_a_directory_is_renamed_by_the_callers_own_paths(site):
    site.write({"old/a": "outer", "sub/old/a": "inner"})
    rename = "import os; os.rename('/workspace/old', '/workspace/new')"
    script = f'{BWRAP} --bind /workspace/sub /workspace python3 -Sc "{rename}"; cat old/a sub/new/a'
    assert site.sh(script, *NESTED).stdout == "outerinner"


def test_a_sandbox_writes_to_a_workspace_at_the_hosts_path(site):
    script = f"{BWRAP} --bind {site.code} {site.code} touch {site.code}/new"
    site.sh(script, "--name", "j", *NESTED, "--workspace-at", "host")
    assert site.changes("j") == {"new": "A"} and not (site.code / "new").exists()


def test_mixed_rules_hold_when_a_command_moves_the_workspace(site):
    site.write({"kept": "1\n", "code/kept": "1\n"})
    site("create", *NESTED, "--read", "/kept", "--workspace-at", "/tmp/a/code", "j")
    system = "--ro-bind /usr /usr --ro-bind /lib /lib --ro-bind-try /lib64 /lib64"
    rename = "import os, sys; os.rename(*sys.argv[1:], src_dir_fd=3, dst_dir_fd=3)"
    move = f'bwrap --unshare-user {system} /usr/bin/python3 -Sc "{rename}" 3</tmp'
    script = f"set -e; {move} a b; mkdir /tmp/a; {move} b a/code; env pwd -P; ! echo 2 >kept"
    assert site("exec", "j", "--", "sh", "-c", script).stdout == "/tmp/a/code/code\n"
    assert site.changes("j") == {}
    assert "no longer at" in site("exec", "j", "true", status=125).stderr


@pytest.mark.also_vm
def test_no_cgroup_namespace_can_be_made(site):
    for sandbox in (f"{UNSHARE} --cgroup", f"{BWRAP} --unshare-cgroup"):
        site.sh(f"{sandbox} true", *NESTED, status=1)
    script = """mkdir /tmp/m; unshare --net sh -c '
        ! mount -t cgroup2 none /tmp/m && ! mount -t sysfs none /tmp/m'"""
    with_capabilities(site, script)


def with_covered_root(site, setup):
    """A host whose root is mounted on an earlier one, which has kept its /sys."""
    new = site.root / "new"
    new.mkdir()
    script = f"""{setup}; mount --rbind / {new}; cd {new}; mount --no-mtab --move . /
        set -- /usr/sbin/chroot . env -C {site.code} "$@" """
    return Imitation(site, script)


@pytest.mark.also_vm
@pytest.mark.parametrize("setup", [":", "mount -o remount,bind,ro /sys"])
def test_a_host_that_would_let_sysfs_be_mounted_is_refused(site, setup):
    host = with_covered_root(site, setup)
    done = host.sh("echo ran", *NESTED, status=125)
    assert done.stdout == "" and "could mount sysfs" in done.stderr
    host.sh("true", "--frozen")


@pytest.mark.root
@pytest.mark.parametrize("flags", ["noatime", "strictatime,nodiratime"])
def test_that_host_is_refused_whatever_the_atime_flags(site, flags):
    host = with_covered_root(site, f"mount -o remount,bind,{flags} /sys")
    assert "could mount sysfs" in host.sh("true", *NESTED, "--user=1234", status=125).stderr


def test_the_users_own_mount_of_sysfs_is_not_refused(site):
    site.sh("test -d /given/class", *NESTED, "--mount-ro", "/sys:/given")


def test_a_limit_counts_nested_processes(site):
    script = f"{BWRAP} /probe/probe memory 200"
    host = without_cgroups(site)
    with running(host, f"echo; {script}", *NESTED, *site.with_probe, "--memory=32M") as client:
        assert "memory limit of 32M" in client.stderr.read()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_nested_processes_end_with_their_command_or_jail(site, end):
    sleep, marker = long_sleep()
    site("create", *NESTED, "j")
    script = f'setsid {BWRAP} sh -c "{sleep}" & wait'
    with site.start("exec", "j", "--", "sh", "-c", script) as client:
        wait_for(lambda: processes(marker))
        if end == "kill":
            client.kill()
        else:
            site("stop", "j")
        wait_for(lambda: not processes(marker))


def test_a_nested_network_namespace_leads_nowhere(site):
    need(site, "ip")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f'bash -c "echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"'
        script = f"""set -e; ip link set lo down && exit 1; {connect} && exit 1
            unshare --net sh -c 'ip link set lo up && ! {connect} && ip route'"""
        assert with_capabilities(site, script).stdout == ""
        site.sh(connect, "--net", "host")


def test_only_config_has_to_give_it(site):
    _, narrow = config_flags(site, "[jail]\nfrozen = yes", "narrow.ini")
    _, wide = config_flags(site, "[jail]\nfrozen = yes\n[seccomp]\nnested = yes", "wide.ini")
    assert "--nested" in site.sh("true", "--only-config", narrow, "--nested", status=125).stderr
    site.sh(f"{UNSHARE} true", "--only-config", wide)
    site("create", *NESTED, "j")
    done = site("exec", "--only-config", narrow, "j", "true", status=125)
    assert "it may make namespaces" in done.stderr


@pytest.mark.parametrize("config, expected", [("", ""), ("[seccomp]\nnested = yes", "0\n")])
def test_only_the_servers_configuration_gives_it(serve, config, expected):
    request = {"code": f"{UNSHARE} id -u", "language": "sh", "nested": True}
    assert serve(config=config).post("run", request)["stdout"] == expected
