"""--root: a command that is uid 0 inside, for the whole jail or for itself alone."""

import io
import os
import stat
import tarfile
from pathlib import Path

import pytest
from harness import tree
from images import entry, import_bare_image, import_busybox
from support import need, running, without_cgroups

DAC_OVERRIDE = "0000000000000002"
# Only some paths are writable, so the broker makes the changes.
MIXED = ("--read", "fixed")


def as_root(site, script, *flags, **options):
    return site("exec", "--root", *flags, "j", "--", "sh", "-c", script, **options).stdout


def as_user(site, script, **options):
    return site("exec", "j", "--", "sh", "-c", script, **options).stdout


def status_of(text):
    return dict(line.replace(":\t", " ", 1).split(" ", 1) for line in text.splitlines())


def test_root_has_one_capability_and_the_users_files(site):
    site.write({"a": ""})
    script = "id -u; id -g; id -un; echo $USER $LOGNAME; stat -c %u:%g a; test ~root = $HOME"
    assert site.sh(script, "--root").stdout.split() == ["0", "0", "root", "root", "root", "0:0"]
    status = status_of(site.sh("grep -E '^(Cap|NoNew)' /proc/self/status", "--root").stdout)
    assert {status[name] for name in ("CapEff", "CapPrm", "CapBnd")} == {DAC_OVERRIDE}
    assert int(status["CapInh"], 16) == int(status["CapAmb"], 16) == 0
    assert status["NoNewPrivs"] == "1"


def test_one_command_a_job_or_a_session_can_be_root(site):
    site("create", "j")
    assert as_root(site, "id -u; echo a >by-root") == "0\n"
    assert as_user(site, "id -u; echo a >by-user; echo b >>by-root") == f"{os.getuid()}\n"
    job = site("job", "start", "--root", "j", "--", "id", "-u").stdout.strip()
    assert site("job", "logs", "-f", job).stdout == "0\n"
    session = site("session", "open", "--root", "j").stdout.strip()
    assert site("session", "exec", session, "id -u").stdout == "0\n"
    assert len(set(as_user(site, "stat -c %u:%g:%a by-root by-user").split())) == 1
    # Root commands share a namespace, so they can look into each other.
    pid = site("session", "exec", session, "echo $$").stdout.strip()
    assert as_root(site, f"readlink /proc/{pid}/cwd") == "/workspace\n"


def test_no_command_can_enter_roots_namespace(site):
    """The jail's user owns it, and so would get every capability there."""
    site("create", "j")
    session = site("session", "open", "--root", "j").stdout.strip()
    pid = site("session", "exec", session, "echo $$").stdout.strip()
    enter = f"exec 3</proc/{pid}/ns/user && echo open && nsenter --preserve-cred -U/dev/fd/3 id"
    assert as_user(site, enter, status=1) == "open\n"
    assert as_root(site, "unshare -U true", status=1) == ""


def archive_with_foreign_owners():
    raw = io.BytesIO()
    with tarfile.open(fileobj=raw, mode="w") as archive:
        for name, kind, mode in [
            ("d", tarfile.DIRTYPE, 0o555),
            ("d/shadow", tarfile.REGTYPE, 0),
            ("d/null", tarfile.CHRTYPE, 0o666),
        ]:
            info = tarfile.TarInfo(name)
            info.type, info.mode, info.uid, info.gid = kind, mode, 33, 44
            info.devmajor, info.devminor = 1, 3
            archive.addfile(info)
    return raw.getvalue()


@pytest.mark.also_vm
def test_root_gets_past_modes_and_not_past_the_rules(site):
    site.write({"a.tar": archive_with_foreign_owners(), "fixed": "host", "seen/key": "secret"})
    script = """set -e; tar -xpf a.tar; echo x >d/shadow; cat d/shadow; stat -c %a:%u:%F d d/*
        chown 5:5 fixed; stat -c %s seen/key
        ! cat seen/key; ! chmod 644 seen/key; ! cp a.tar fixed"""
    done = site.sh(script + "; cat fixed", "--root", "--view", "seen/key", *MIXED)
    assert done.stdout.splitlines() == [
        *("x", "555:0:directory", "666:0:regular empty file", "0:0:regular file", "6", "host")
    ]
    assert done.stderr.count("Permission denied") == 3


def test_ownership_and_credentials_are_faked(site):
    site.write({"a.tar": archive_with_foreign_owners(), "sealed/lower/a": ""})
    (site.code / "sealed").chmod(0o555)
    script = """set -e; tar -xpf a.tar; tar -C /tmp -xpf a.tar; test -f /tmp/d/null
        install -o 7 -g 8 a.tar b; chown -R 9:9 .; stat -c %u:%g b
        python3 -c 'import os; os.rename("sealed/lower", "sealed/moved")
os.setgroups([5]); os.setresgid(5, 5, 5); os.setuid(5); print(os.getuid())'"""
    assert site.sh(script, "--root").stdout.split() == ["0:0", "0"]


def test_the_broker_gets_past_modes_for_root_alone(site):
    site("create", *MIXED, "j")
    assert as_root(site, "mkdir -m 555 d && touch d/a && echo made") == "made\n"
    assert as_user(site, "touch d/b; mknod null c 1 3; ls . d") == ".:\nd\n\nd:\na\n"


def test_a_view_file_that_the_host_adds_or_removes_is_followed(site):
    site.write({"a.priv": "secret", "d/a.priv": "secret", ".env": "secret", "d/.env": "secret"})
    site("create", "--root", "--view", "**/*.priv", "j")
    script = "find . -type f -printf '%p %s\\n' | sort; find . -type f -exec cat {} +; :"
    assert as_root(site, script) == "./a.priv 6\n./d/a.priv 6\n"
    site.write({"a.priv": "longer one", "e/b.priv": "new"})
    (site.code / "d/a.priv").unlink()
    assert as_root(site, script) == "./a.priv 10\n./e/b.priv 3\n"
    assert as_root(site, "ls -A . d") == ".:\na.priv\nd\ne\n\nd:\n"


@pytest.mark.root
def test_directories_that_leave_the_placeholders_layer_are_freed(site):
    site.write({"d/a.priv": "secret"})
    site("create", "--root", "--view", "**/*.priv", "j")
    as_root(site, ":")
    (site.code / "d").rename(site.code / "e")
    assert as_root(site, "ls") == "e\n"
    fds = Path(f"/proc/{site.json('status', 'j')['keeper_pid']}/fd")
    layers = [fd / "../placeholders" for fd in fds.iterdir()]
    [names] = {tuple(sorted(os.listdir(layer))) for layer in layers if (layer / "tree").is_dir()}
    assert names == ("empty", "mount", "tree")


def test_modes_bind_one_root_command_among_view_files(site):
    site.write({"key": "secret"})
    site("create", "--view", "key", "j")
    done = site("exec", "--root", "j", "--", "sh", "-c", "id -u; cat key", status=1)
    assert done.stdout == "0\n" and "file modes bind root too" in done.stderr


@pytest.mark.parametrize("caller", ["as user", pytest.param("as root", marks=pytest.mark.root)])
def test_an_image_with_closed_directories_and_shadow(site, caller):
    closed = entry("usr/", mode=0o555), entry("usr/bin/", mode=0o555)
    import_busybox(site, "box", *closed, entry("etc/shadow", b"root:*:::::::\n", mode=0))
    site.write({"key": "secret"})
    site("create", "--image=box", "--view=key", "j")
    script = """set -e; cp /bin/busybox /usr/bin/new
        echo app:*::::::: >>/etc/shadow; su app -c 'id -u'
        cut -d: -f1 /etc/shadow; stat -c %a /usr/bin /etc/shadow; ! cat key"""
    assert as_root(site, script).split() == ["0", "root", "app", "555", "0"]
    if caller == "as user":
        assert as_user(site, "cat /etc/shadow || touch /usr/bin/other", status=1) == ""


PACKAGE = {
    "p/DEBIAN/control": "Package: p\nVersion: 1\nArchitecture: all\n"
    "Maintainer: <p@example.org>\nDescription: p\n",
    "p/DEBIAN/postinst": "#!/bin/sh -e\nuseradd --system p\nchown p /opt/p\nchmod 4755 /opt/p\n",
    "p/opt/p": "#!/bin/sh\necho installed\n",
}


def test_apt_installs_a_package_that_adds_a_user(site):
    need(site, "apt-get", "dpkg-deb")
    site.write(PACKAGE)
    (site.code / "p/DEBIAN/postinst").chmod(0o755)
    index = "dpkg-deb -f p.deb; echo Filename: p.deb; echo Size: $(stat -c %s p.deb)"
    index += "; echo SHA256: $(sha256sum <p.deb | cut -c-64)"
    site.host("sh", "-ec", f"dpkg-deb -Znone -b p p.deb; ({index}) >Packages")
    directories = ("etc/apt/apt.conf.d/", "var/lib/dpkg/", "var/lib/apt/", "var/cache/", "var/log/")
    files = {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/:/bin/false\n",
        "etc/apt/sources.list": "deb [trusted=yes] copy:/workspace ./\n",
        "var/lib/dpkg/status": "",
    }
    flags = import_bare_image(site, dict.fromkeys(directories, ""), files)
    script = """set -e; mkdir -p /var/cache/apt/archives/partial /var/log/apt
        (apt-get update; apt-get install -y p) >&2; /opt/p; id -un p"""
    assert site.sh(script, "--root", *flags).stdout == "installed\np\n"


SETUID_ATTEMPTS = """
import ctypes, os, struct
def attempt(call, *args):
    try:
        call(*args)
    except PermissionError:
        pass
os.chdir("/shared")
for name in ("chmod", "fchmod", "linked", "magic"):
    open(name, "w").close()
os.chmod("chmod", 0o6755)
os.fchmod(os.open("fchmod", os.O_RDONLY), 0o4755)
os.symlink("/shared/linked", "/workspace/link")
os.chmod("/workspace/link", 0o2755)
os.chmod(f"/proc/self/fd/{os.open('magic', os.O_PATH)}", 0o4755)
attempt(os.open, "open", os.O_CREAT, 0o4755)
attempt(os.mknod, "mknod", 0o102755)
attempt(lambda: os.link(f"/proc/self/fd/{os.open('.', os.O_TMPFILE | os.O_RDWR, 0o4755)}",
                        "tmpfile", src_dir_fd=0))
ctypes.CDLL(None).syscall(437, -100, b"openat2", struct.pack("3Q", os.O_CREAT, 0o4755, 0), 24)
"""


@pytest.mark.parametrize("rules", [(), MIXED], ids=["plain", "mixed"])
def test_no_setuid_bit_reaches_the_host(site, rules):
    shared = site.root / "shared"
    shared.mkdir()
    site("create", "--mount-rw", f"{shared}:/shared", *rules, "j")
    site("exec", "--root", "j", "--", "python3", "-c", SETUID_ATTEMPTS)
    modes = {name: stat.S_IMODE(mode) for name, (mode, _) in tree(shared).items()}
    assert modes == dict.fromkeys(("chmod", "fchmod", "linked", "magic"), 0o755)
    assert as_root(site, "rm link; echo >a; chmod 6755 a; stat -c %a a") == "6755\n"
    site("cp", "j:a", site.root / "copied")
    site("cp", site.root / "copied", "j:/shared/copied")
    site("apply", "j")
    for path in (site.code / "a", site.root / "copied", shared / "copied"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o755


SWAPPED_FCHMOD = """
import os, threading
granted = os.open("granted", os.O_CREAT | os.O_WRONLY)
hosts, swapped = os.open("/shared/file", os.O_CREAT | os.O_WRONLY), os.dup(granted)
os.fchmod(granted, 0o4755)
assert os.fstat(granted).st_mode & 0o7777 == 0o4755
def flip():
    while True:
        for fd in (hosts, granted):
            os.dup2(fd, swapped)
threading.Thread(target=flip, daemon=True).start()
for _ in range(1500):
    os.fchmod(swapped, 0o4755)
    assert not os.fstat(hosts).st_mode & 0o4000
"""


def test_a_granted_descriptor_cannot_be_swapped_for_a_file_of_the_hosts(site):
    shared = site.root / "shared"
    shared.mkdir()
    flags = ("--rm", "--root", "--mount-rw", f"{shared}:/shared", *MIXED)
    site("run", *flags, "--", "python3", "-c", SWAPPED_FCHMOD)


def test_elsewhere_a_foreign_id_gives_eperm(site):
    program = """import os
def errno_of(call, *args):
    try:
        return call(*args) or 0
    except OSError as error:
        return error.errno
uid, gid = os.getuid(), os.getgid()
open("a", "w").close()
print(errno_of(os.chown, "a", uid, -1), errno_of(os.lchown, "a", -1, gid), errno_of(os.setuid, uid),
      errno_of(os.setresgid, -1, gid, -1), errno_of(os.chown, "a", 0, -1),
      errno_of(os.lchown, "a", uid, 0), errno_of(os.fchown, os.open("a", 0), 7, 7),
      errno_of(os.setuid, 0), errno_of(os.setgid, 0), errno_of(os.setreuid, -1, 0),
      errno_of(os.setregid, 0, -1), errno_of(os.setresuid, uid, uid, 0),
      errno_of(os.setresgid, gid, 0, gid))"""
    on_host = site.host("python3", "-c", program, cwd=site.home).stdout
    assert on_host.split() == ["0"] * 4 + ["1"] * 9
    for rules in ((), MIXED):
        assert site("run", "--rm", *rules, "python3", "-c", program).stdout == on_host


def test_root_and_other_commands_share_the_pids_limit(site):
    host = without_cgroups(site)
    count = "for i in $(seq 20); do sleep 600 & echo; done"
    with running(
        host, "for i in 1 2 3 4 5; do sleep 600 & done; echo; wait", "--name=j", "--pids=9"
    ):
        assert len(as_root(host, count.replace("$(seq 20)", "1 2 3 4 5 6"), status=None)) == 2


def test_nested_is_refused(site):
    flags = ("--nested", "--frozen")
    assert "--nested" in site.sh("true", "--root", *flags, status=125).stderr
    site("create", *flags, "j")
    assert "--nested" in site("exec", "--root", "j", "--", "true", status=125).stderr


def test_only_config_has_to_allow_root(site):
    site.write({"plain.ini": "[jail]\nidle = 1h\n", "root.ini": "[jail]\nroot = yes\n"}, site.root)
    plain, root = (("--only-config", site.root / name) for name in ("plain.ini", "root.ini"))
    assert "--root" in site.sh("true", *plain, "--root", status=125).stderr
    site("create", *plain, "j")
    assert "as root" in site("exec", "--root", "j", "--", "true", status=125).stderr
    site("create", "--idle=1h", "free")
    site("exec", *plain, "free", "--", "true")
    site("exec", *plain, "--root", "free", "--", "true", status=125)
    site("create", *root, "k")
    assert site("exec", *root, "--root", "k", "--", "id", "-u").stdout == "0\n"
    assert "run as root" in site("exec", *plain, "k", "--", "true", status=125).stderr


@pytest.mark.root
@pytest.mark.parametrize("user", [(), ("--user=1500:1500",)], ids=["root", "another user"])
def test_a_root_caller_gains_nothing_of_the_hosts(site, user):
    site.write({"shared/shut": "secret", "shared/private": "secret"}, under=site.root)
    (site.root / "shared/shut").chmod(0)
    (site.root / "shared/private").chmod(0o600)
    os.chown(site.root / "shared/private", 77, 77)
    site.write({"key": "secret"})
    flags = ("--root", *user, "--mount-ro", f"{site.root}/shared:/shared", "--view=key")
    done = site.sh("id -u; cat /shared/* key; echo >new; chown 77 new; ls", *flags)
    assert done.stdout == "0\nkey\nnew\n" and done.stderr.count("Permission denied") == 3
    done = site("run", "--rm", *flags, "cat", "/proc/self/status", extra_groups=[4, 6])
    status = status_of(done.stdout)
    assert status["CapBnd"] == (DAC_OVERRIDE if user else "0" * 16) and not status["Groups"].strip()


@pytest.mark.root
def test_the_broker_does_not_chmod_what_init_has_open(site):
    """Init has the host's /dev/null open too. Its socket is the harmless one to try."""
    (site.root / "shared").mkdir()
    flags = ("--root", "--mount-rw", f"{site.root}/shared:/shared")
    program = """import os
os.chmod(f"/proc/self/fd/{os.open('a', os.O_CREAT)}", 0o4600)
print("own")
os.chmod("/proc/1/fd/3", 0o4777)"""
    assert site("run", "--rm", *flags, "python3", "-c", program, status=1).stdout == "own\n"
