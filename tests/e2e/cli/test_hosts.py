"""Hosts that restrict or surprise, each imitated in a scratch namespace or under a filter."""

import errno
import os
import shutil

import pytest
from harness import STOCKADE, tree
from support import LISTENING, Imitation, need, refusing, without_cgroups

APPARMOR = "apparmor_restrict_unprivileged_userns"


def with_setting(name, value):
    return f"mount -t tmpfs none /proc/sys/kernel; echo {value} >/proc/sys/kernel/{name}"


def refusal(host, *flags):
    done = host.sh("echo ran", *flags, status=125)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1
    assert host.jails() == []
    return done.stderr


def doctor(host, **options):
    return {item["check"]: item for item in host.json("doctor", **options)}


def assert_refused_and_diagnosed(host, *words):
    findings = doctor(host, status=1).values()
    failures = "".join(item["detail"] for item in findings if item["result"] == "fail")
    said = refusal(host)
    for word in words:
        assert word in said and word in failures


def test_doctor_passes_a_host_that_works_and_leaves_no_jail(site):
    findings = doctor(without_cgroups(site))
    for check in ("kernel", "namespaces", "state", "jail"):
        assert findings[check]["result"] == "ok"
    assert findings["limits"]["result"] == "weak" and "Delegate=" in findings["limits"]["detail"]
    assert site.jails() == []


@pytest.mark.parametrize(
    "call, code", [("sethostname", errno.EPERM), ("mount", errno.EACCES), ("fsopen", errno.EPERM)]
)
def test_apparmor_makes_the_namespace_powerless(site, call, code):
    host = Imitation(site, with_setting(APPARMOR, 1), refusing(call, code))
    assert_refused_and_diagnosed(
        host, APPARMOR, f'"{STOCKADE}{{,-server}}"', "| sudo apparmor_parser -r"
    )


def test_apparmors_hint_for_an_installed_program_and_for_an_odd_path(site):
    host = Imitation(site, with_setting(APPARMOR, 1), refusing("mount", errno.EACCES))
    site.write({"usr/bin/": "", "usr/share/stockade/apparmor": "", "it's/": ""}, under=site.root)
    hints = {
        "usr/bin": f"sudo ln -sf '{site.root}/usr/share/stockade/apparmor' /etc/apparmor.d/",
        "it's": "sudo make install",
    }
    for directory, hint in hints.items():
        program = shutil.copy(STOCKADE, site.root / directory)
        assert hint in site.host(*host.prefix, program, "run", "true", status=125).stderr


def test_a_kernel_is_judged_by_its_features_and_not_its_number(site):
    kernel = doctor(Imitation(site, wrapper=("setarch", "--uname-2.6")))["kernel"]
    assert kernel["result"] == "ok" and kernel["detail"].startswith("Linux 2.6.")


@pytest.mark.parametrize(
    "call, code, missing, result",
    [
        ("seccomp", errno.EINVAL, "CONFIG_SECCOMP_FILTER", "fail"),
        ("fsopen", errno.ENODEV, "CONFIG_OVERLAY_FS", "fail"),
        ("memfd_create", errno.ENOSYS, "CONFIG_TMPFS", "fail"),
        ("flock", errno.ENOSYS, "CONFIG_FILE_LOCKING", "fail"),
        ("signalfd4", errno.ENOSYS, "CONFIG_SIGNALFD", "fail"),
        ("socket", errno.EAFNOSUPPORT, "CONFIG_UNIX ", "fail"),
        ("openat2", errno.ENOSYS, "openat2", "fail"),
        ("mount_setattr", errno.EINVAL, "nosymfollow", "fail"),
        ("process_vm_readv", errno.ENOSYS, "CONFIG_CROSS_MEMORY_ATTACH", "weak"),
        ("epoll_create1", errno.ENOSYS, "CONFIG_EPOLL", "weak"),
        ("inotify_init1", errno.ENOSYS, "CONFIG_INOTIFY_USER", "weak"),
    ],
)
def test_doctor_names_what_the_kernel_lacks(site, call, code, missing, result):
    host = Imitation(site, wrapper=refusing(call, code))
    kernel = doctor(host, status=None)["kernel"]
    assert kernel["result"] == result and missing in kernel["detail"]
    assert (host.sh("echo >file", "--rm", status=None).returncode == 0) == (result == "weak")


def test_doctor_names_the_kind_of_namespace_that_is_missing(site):
    links = "touch /proc/self/ns/user /proc/self/ns/pid /proc/self/ns/net /proc/self/ns/uts"
    setup = f"mount -t tmpfs none /proc; mkdir -p /proc/self/ns; {links}"
    done = site.host("unshare", "-rm", "sh", "-ec", f"{setup}; {STOCKADE} doctor", status=1)
    assert "lacks CONFIG_IPC_NS (IPC namespaces). Boot" in done.stdout


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EPERM])
def test_a_container_may_refuse_clone3(site, code):
    host = Imitation(site, wrapper=refusing("clone3", code))
    assert host.sh("echo ran").stdout == "ran\n"


def test_wsl_with_mirrored_networking(site):
    # A jail can mount /proc only while some mount shows all of it.
    setup = "mkdir -p ../proc; mount --rbind /proc ../proc; "
    setup += with_setting("osrelease", "6.6.87.2-microsoft-standard-WSL2")
    host = Imitation(site, setup, LISTENING)
    broker = doctor(host)["broker"]
    assert broker["result"] == "weak" and "networkingMode=nat" in broker["detail"]
    assert "networkingMode=nat" in host.sh("true", "--rm").stderr


@pytest.mark.parametrize(
    "setup, call, code, cure",
    [
        (with_setting(APPARMOR, 0), "unshare", errno.EPERM, "seccomp=unconfined"),
        (with_setting(APPARMOR, 0), "mount", errno.EACCES, "apparmor=unconfined"),
        (with_setting("unprivileged_userns_clone", 0), "unshare", errno.EPERM, "userns_clone=1"),
        (":", "unshare", errno.ENOSPC, "user.max_user_namespaces"),
        (":", "unshare", errno.EINVAL, "CONFIG_USER_NS"),
    ],
    ids=["container", "container's profile", "old Debian", "turned off", "not built in"],
)
def test_each_refusal_of_namespaces_has_its_own_cure(site, setup, call, code, cure):
    assert_refused_and_diagnosed(Imitation(site, setup, refusing(call, code)), cure)


def test_proc_is_partly_covered(site):
    host = Imitation(site, "mount --bind /dev/null /proc/version")
    assert_refused_and_diagnosed(host, "/proc", "systempaths=unconfined")


def test_state_on_overlayfs(site):
    site.write(dict.fromkeys(["lower/", "upper/", "work/", "state/"], ""), under=site.root)
    layers = "lowerdir=../lower,upperdir=../upper,workdir=../work,userxattr"
    host = Imitation(site, f"mount -t overlay -o {layers} none {site.state}")
    assert_refused_and_diagnosed(host, "overlayfs", "STOCKADE_HOME")


@pytest.mark.also_vm
def test_state_on_tmpfs_works_or_is_refused(site):
    site.write({"d/a": "1"})
    host = Imitation(site, f"mkdir -p {site.state}; mount -t tmpfs -o mode=700 none {site.state}")
    done = host.sh("rm -r d && mkdir d && ls -A d", status=None)
    assert done.stdout == ""
    assert done.returncode == 0 or (done.returncode == 125 and "STOCKADE_HOME" in done.stderr)
    assert host.sh("cat d/a", "--preset", "read-only").stdout == "1"
    findings = doctor(host, status=1 if done.returncode else 0)
    assert ("--preset read-only" if done.returncode else "reboot") in findings["state"]["detail"]
    assert findings["relay"]["result"] == "ok"


def test_a_mount_point_inside_the_codebase_is_named(site):
    site.write({"a b/": ""})
    assert f"{site.code}/a b" in refusal(Imitation(site, "mount -t tmpfs none 'a b'"))


@pytest.mark.also_vm
def test_the_state_directory_inside_the_codebase_is_hidden_or_refused(site):
    site.write({"a": "1"})
    site.state = site.code / "state"
    site.env["STOCKADE_HOME"] = str(site.state)
    done = site.sh("ls -A; echo >b", "--name", "j", status=None)
    if done.returncode == 125:
        assert str(site.code) in done.stderr and "STOCKADE_HOME" in done.stderr
    else:
        assert (done.stdout, site.changes("j")) == ("a\n", {"b": "A"})


@pytest.mark.also_vm
def test_commas_colons_and_spaces_in_paths(site):
    odd = site.root / ("a,b:c d\\e=" + "x" * 120)
    site.write({"code/a": "1", "code/.env": "x", "cache/b": "2", "home/": ""}, under=odd)
    site.code, site.state = odd / "code", odd / "state"
    site.env.update(STOCKADE_HOME=str(site.state), HOME=str(odd / "home"))
    script = "ls -A; cat /cache/b; echo >new; echo >/cache/new; echo >~/new"
    assert site.sh(script, "--mount-overlay", f"{odd}/cache:/cache", "--name", "j").stdout == "a\n2"
    assert site.changes("j") == {"new": "A"}
    assert list(tree(odd / "cache")) == ["b"]


@pytest.mark.parametrize("dangles", [False, True])
@pytest.mark.parametrize("network", ["none", "host"])
def test_resolv_conf_links_into_run(site, dangles, network):
    site.write({"etc/": "", "run/other": "x"}, under=site.root)
    if not dangles:
        site.write({"run/resolve/stub": "nameserver 127.0.0.99\n"}, under=site.root)
    (site.root / "etc/resolv.conf").symlink_to("../run/resolve/stub")
    host = Imitation(site, "mount --bind ../etc /etc; mount --bind ../run /run")
    done = host.sh("cat /etc/resolv.conf && find /run ! -type d", "--net", network)
    shown = network == "host" and not dangles
    ours = "nameserver 127.0.0.53" if network == "none" else ""
    assert done.stdout.strip() == ("nameserver 127.0.0.99" if shown else ours)


@pytest.mark.parametrize("env, name", [({}, "user"), ({"USER": "ann"}, "ann")])
def test_a_uid_without_a_passwd_line(site, env, name):
    need(site, "ssh")
    script = """set -e; id -u; whoami; id -gn; git init -q; git commit -q --allow-empty -m first
        git log --format=%an; ssh -G x | grep '^user '"""
    done = Imitation(site, uid=54321).sh(script, env=env)
    assert done.stdout.split() == ["54321", name, name, name, "user", name]


@pytest.mark.parametrize(
    "program, directory",
    [
        (".nvm/versions/node/v20/bin/tool", ".nvm/versions/node/v20"),
        (".pyenv/shims/tool", ".pyenv"),
        (".cargo/bin/tool", ".cargo/bin"),
        (".local/bin/tool", ".local/bin"),
    ],
)
def test_a_command_under_the_home_names_the_flag_that_exposes_it(site, program, directory):
    site.write({program: "#!/bin/sh\necho works\n"}, under=site.home)
    (site.home / program).chmod(0o755)
    site.env["PATH"] = f"{(site.home / program).parent}:{site.env['PATH']}"
    flags = site("run", "tool", status=127).stderr.split("add: ")[1].split()
    assert flags == ["--mount-ro", str(site.home / directory)]
    assert site("run", *flags, "tool").stdout == "works\n"


def test_a_codebase_of_another_owner_is_noticed_at_the_start(site):
    foreign = "/usr/share/common-licenses"
    if not os.path.isdir(foreign):
        pytest.skip(f"there is no {foreign}")
    assert f"{foreign} has another owner" in site.sh("true", "-C", foreign).stderr
    assert site.sh("true", "-C", foreign, "--preset", "read-only").stderr == ""


def test_a_jail_in_a_jail_is_refused_with_the_reason(site):
    done = site("run", *site.with_probe, "/probe/stockade", "run", "true", status=125)
    assert "in a jail" in done.stderr
