"""No hidden file shows while the host moves directories at random and the jail holds them."""

import contextlib
import random
import shutil
from pathlib import Path

import pytest
from harness import FULL
from holding import CANARY, WATCHING, Jail
from support import exchange


@pytest.fixture(params=WATCHING)
def jail(site, request):
    made = Jail(site, request.param)
    yield made
    made.release()


class Model:
    """A host tree, part of it outside the codebase, under random changes."""

    DIRECTORIES = ("d", "e", "f", "d", "e", ".ssh", "secrets")
    FILES = ("a", "b", ".env", "t.csv")

    def __init__(self, jail, seed):
        self.jail, self.site, self.random = jail, jail.site, random.Random(seed)
        self.outside = self.site.root / "outside"
        self.outside.mkdir()
        self.is_mixed = seed % 2
        self.hidden = {".ssh", ".env", *(("secrets", "t.csv") if self.is_mixed else ())}
        self.written = set()
        self.interrupted = set()
        self.history = []

    def paths(self, kind, *roots):
        roots = roots or (self.site.code, self.outside)
        return sorted(path for root in roots for path in root.rglob("*") if kind(path))

    def some_directory(self):
        return self.random.choice([self.site.code, self.outside, *self.paths(Path.is_dir) * 2])

    def is_visible(self, path):
        return self.site.code in path.parents and not self.hidden.intersection(path.parts)

    def set_canaries(self):
        """In place, so that a held file has one too. An open file that has left is no secret."""
        for path in self.paths(Path.is_file):
            is_excused = self.outside in path.parents and path.name in ("a", "b")
            text = "open" if self.is_visible(path) or is_excused else CANARY
            if path.read_text() != text:
                path.write_text(text)

    def change_host(self):
        kind = self.random.choice(["move"] * 4 + ["swap", "swap", "make", "make", "add", "remove"])
        one, other = self.some_directory(), self.some_directory()
        is_root = {self.site.code, self.outside}.intersection((one, other))
        new = other / self.random.choice(self.DIRECTORIES)
        self.history.append(f"{kind} {one} {new}")
        if kind == "make" and len(new.parts) < len(self.site.code.parts) + 5:
            new.mkdir(exist_ok=True)
            for name in self.random.sample(self.FILES, self.random.randrange(3)):
                (new / name).touch()
        elif kind == "add":
            for directory in self.paths(Path.is_dir, self.outside):
                (directory / "late").touch()
            (one / self.random.choice(self.FILES)).touch()
        elif kind == "swap" and not is_root and not {*one.parents, *other.parents} & {one, other}:
            exchange(one, other)
        elif one in (self.site.code, self.outside):
            return
        elif kind == "move":
            with contextlib.suppress(OSError):
                one.rename(new)
        elif kind == "remove":
            shutil.rmtree(one)

    def change_jail(self):
        action = self.random.choice(["cd"] * 4 + ["open", "map", "list", "watch", "write", "send"])
        on_file = action in ("open", "map")
        kind = (lambda path: path.name in ("a", "b")) if on_file else Path.is_dir
        paths = list(filter(self.is_visible, self.paths(kind, self.site.code)))
        if not paths or (action == "send" and self.random.randrange(3)):
            return
        path = str(self.random.choice(paths).relative_to(self.site.code))
        if action == "write":
            path += f"/mine{len(self.history)}"
        self.history.append(f"{action} {path}")
        answer = self.random.choice(self.jail.holders)(action, path)
        if action == "write" and answer == {}:
            self.written.add(Path(path).name)
        elif action == "write" and answer is None:
            # The keeper has killed the holder, perhaps between its open and its write.
            self.interrupted.add(Path(path).name)

    def start(self):
        for _ in range(10):
            directory = self.some_directory() / self.random.choice(self.DIRECTORIES)
            names = self.random.sample(self.FILES, self.random.randrange(4))
            self.site.write({"./": "", **dict.fromkeys(names, "")}, under=directory)
        self.jail.start({}, *(("--none=secrets", "--view=*.csv") if self.is_mixed else ()))
        self.jail.hold()
        for _ in range(8):
            self.change_jail()
        self.jail.release()
        self.site("snapshot", "j", "s")

    def step(self):
        for holder in [holder for holder in self.jail.holders if holder("look") is None]:
            self.jail.holders.remove(holder)
            holder.end()
        while len(self.jail.holders) < 2:
            self.jail.hold()
        for _ in range(4):
            self.change_jail()
        for _ in range(self.random.randrange(1, 6)):
            self.random.choice([self.change_host] * 3 + [self.change_jail])()
        self.set_canaries()
        self.history.append("look")
        assert self.jail.leaks() == [], "\n".join(self.history[-60:])
        if not self.random.randrange(3):
            self.release_one()

    def release_one(self):
        """A name that gave ESTALE can show now, and no command prompts a refresh."""
        self.history.append("release")
        self.jail.holders.pop(self.random.randrange(len(self.jail.holders))).end()
        for holder in self.jail.holders:
            assert CANARY not in str(holder("look")), "\n".join(self.history[-60:])


@pytest.mark.parametrize("seed", range(100 if FULL else 4))
def test_no_canary_shows_under_random_moves(jail, seed):
    model = Model(jail, seed)
    model.start()
    for _ in range(15):
        model.step()
    jail.release()
    seen = jail.workspace()
    mine = {path for path, text in seen.items() if text == "mine"}
    assert {Path(path).name for path in mine} >= model.written
    mine |= {path for path in seen if Path(path).name in model.interrupted and not seen[path]}
    visible = filter(model.is_visible, model.paths(Path.is_file, jail.site.code))
    assert set(seen) - mine == {str(path.relative_to(jail.site.code)) for path in visible}
    assert jail.site.changes("j") == dict.fromkeys(mine, "A")
