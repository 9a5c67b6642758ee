"""Running make, and using what it installed."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", CHECKOUT / "build"))
AS_USER = ["setpriv", "--reuid=1500", "--regid=1500", "--clear-groups"] if os.geteuid() == 0 else []


def run(*argv, status=0, env=None, **options):
    """Returns what the program printed, on both streams."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(
        [str(word) for word in argv],
        env={**os.environ, "LC_ALL": "C.UTF-8", **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )
    assert done.returncode == status, f"{argv} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


def make(*args, source=CHECKOUT, **options):
    where = [f"BUILD={BUILD}"] if source == CHECKOUT else []
    return run("make", "-s", "-j2", "-C", source, *where, *args, **options)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def user_prefix(scratch, programs):
    """Words that run a command as an ordinary user, at home, with `programs` on its PATH."""
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    if AS_USER:
        os.chown(home, 1500, 1500)
    return [*AS_USER, "env", "-iC", str(home), f"HOME={home}", f"PATH={programs}:/usr/bin:/bin"]


def as_user(scratch, programs, script):
    return run(*user_prefix(scratch, programs), "sh", "-ec", script)


MAIN_JOB = """
mkdir code; cd code; echo teh >README.md; echo hunter2 >.env
stockade run --name fix -- sh -c 'cat .env; sed -i s/teh/the/ README.md'
echo "before: $(cat README.md)"
stockade diff fix
"""


def check_main_job(scratch, programs, with_server=True):
    export = "stockade export fix | tar t" if with_server else "stockade export fix || :"
    said = as_user(scratch, programs, f"{MAIN_JOB}{export}\nstockade apply fix; stockade rm fix")
    assert "No such file" in said and "hunter2" not in said
    assert "before: teh" in said and "-teh\n+the\n" in said
    assert ("+the\nREADME.md\n" if with_server else "stockade-server") in said
    assert (scratch / "home/code/README.md").read_text() == "the\n"
