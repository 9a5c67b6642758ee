"""kill -9 of each process, and ENOSPC, at each step of each operation.

`make crashes` tries them all. Otherwise, for the main operations, it is each kill before a rename,
which is where a change takes effect, and a seeded few of the others.
"""

import contextlib
import itertools
import platform
import random
import re
import signal
import subprocess
import traceback
from pathlib import Path

import pytest
from harness import FULL, wait_for
from operations import OPERATIONS, Operation, created, look, look_at_snapshots
from reviewing import inside
from sabotage import DISK, Fault, Sabotaged, builds_root, leftovers, needs_space

OTHERS_SAMPLED = 2
FAILURES_SHOWN = 5
# A survey that runs slowly sees steps that others skip, such as the base recorder's timed search.
SURVEYS = 3
DONE_ALREADY = "named . exists|has a snapshot|no jail named|no snapshot|already_exists|_not_found"
QUICK = ["create", "first start", "run", "exec", "snapshot", "snapshot busy", "reset", "fork"]
QUICK += ["apply", "rm", "http create", "http snapshot"]


class Campaign:
    """An operation, what it does when nothing goes wrong, and its trials."""

    def __init__(self, site, operation):
        self.operation = operation
        self.root = site.root / "trial"
        with self.prepared() as clean:
            self.before = look(clean)
        with self.prepared() as clean:
            self.bystanders = [n for n, title in clean.living().items() if "stockade" in title]
            self.steps, self.lives = clean.survey(self.succeed)
            self.after = look(clean)
            self.snapshots = look_at_snapshots(clean)

    def succeed(self, site):
        done = self.operation.act(site)
        assert done.returncode == 0, done.stderr

    @contextlib.contextmanager
    def prepared(self):
        site = Sabotaged(self.root)
        try:
            self.operation.prepare(site)
            yield site
        finally:
            self.operation.await_end(site)
            site.close()

    def kills(self):
        return [Fault(step, step.process) for step in self.steps if not builds_root(step)]

    def kills_of_bystanders(self):
        """The keeper, init, broker, relay and server, at each step of whoever does the work."""
        doer = next((s.process for s in self.steps if s.call == "flock"), self.steps[0].process)
        return [
            Fault(step, victim)
            for victim in self.bystanders
            for step in self.steps[: self.lives.get(victim)]
            if step.process == doer != victim
        ]

    def denials(self):
        if platform.machine() != "x86_64":
            return []
        return [Fault(step, DISK) for step in self.steps if needs_space(step, self.root)]

    def look_first(self, site, done):
        seen = look(site)
        if done.returncode == 0:
            assert seen == self.after
        elif self.operation.is_atomic:
            assert seen in (self.before, self.after)
        if seen != self.after:
            self.succeed(site)
            assert look(site) == self.after

    def try_again(self, site, _):
        done = self.operation.act(site)
        assert done.returncode == 0 or re.search(DONE_ALREADY, done.stderr), done.stderr
        self.prune_litter(site)
        assert look(site) == self.after
        assert look_at_snapshots(site) == self.snapshots

    def give_up(self, site, _):
        pass

    def prune_litter(self, site):
        if self.operation.leaves_litter:
            wait_for(lambda: site("prune") and not site.jails())

    def trial(self, fault, sequel):
        with self.prepared() as site:
            done, was_struck = site.strike(fault, self.operation.act)
            self.operation.await_end(site)
            # No crash of its own, and no failure without a word.
            assert done.returncode in (0, -signal.SIGKILL, 128 + signal.SIGKILL) or done.stderr
            self.prune_litter(site)
            sequel(site, done)
            self.operation.await_end(site)
            clear_away(site)
        return was_struck

    def run(self, faults):
        """Fails if any fault does harm. Returns whether most of them struck."""
        sequels = itertools.cycle((self.look_first, self.try_again, self.give_up))
        struck, failures = 0, []
        for fault, sequel in zip(faults, sequels):
            try:
                # Processes interleave differently each time, so a step may not come again.
                struck += self.trial(fault, sequel) or self.trial(fault, sequel)
            except (AssertionError, subprocess.TimeoutExpired):
                failures.append(f"{fault}, then {sequel.__name__}\n{traceback.format_exc(-2)}")
            if len(failures) == FAILURES_SHOWN:
                break
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        print(f" {struck} of {len(faults)} faults struck")
        return struck > len(faults) // 2


def clear_away(site):
    """Removes every jail, after which nothing may be left."""
    if names := site.jails():
        site("rm", "--force", *names)
    for codebase in site.json("codebase", "ls") if any(site.state.glob("codebases/*")) else []:
        site("codebase", "rm", codebase["id"])
    wait_for(site.all_ended)
    site("prune")
    assert leftovers(site) == []
    assert str(site.root) not in Path("/proc/self/mountinfo").read_text()


def sample(faults, count):
    return faults if FULL else random.Random(0).sample(faults, min(count, len(faults)))


def is_commit(fault):
    """A rename; or a change of mode in the live layer, which ought to have been made in a draft."""
    step = fault.step
    return step.call.startswith("rename") or (step.call == "fchmod" and "/upper/" in step.place)


def run_faults(campaign):
    kills = campaign.kills()
    commits = [fault for fault in kills if is_commit(fault)]
    others = [fault for fault in kills if not is_commit(fault)]
    kinds = (others, campaign.kills_of_bystanders(), campaign.denials())
    sampled = [fault for kind in kinds for fault in sample(kind, OTHERS_SAMPLED)]
    return campaign.run(commits + sampled)


@pytest.mark.parametrize("name", OPERATIONS if FULL else QUICK)
def test_a_fault_at_any_step_loses_and_leaves_nothing(site, name):
    assert any(run_faults(Campaign(site, OPERATIONS[name])) for _ in range(SURVEYS))


def fail_last_message(campaign):
    *_, last = (s for s in campaign.steps if (s.title, s.call) == ("stockade-keeper", "sendmsg"))
    # How many steps the base recorder takes before that message varies from run to run.
    steps = [last._replace(number=last.number + shift) for shift in range(-5, 5)]
    return sum(campaign.trial(Fault(step, DISK), campaign.give_up) for step in steps)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="saboteur fails calls only on x86-64")
def test_a_client_does_not_wait_for_a_message_that_its_keeper_failed_to_send(site):
    assert any(fail_last_message(Campaign(site, OPERATIONS["exec"])) for _ in range(SURVEYS))


def test_a_broker_that_is_killed_as_it_renames_a_directory_loses_no_file(site):
    def rename(trial):
        return trial("exec", "j", "mv", "d", "e", status=None)

    campaign = Campaign(site, Operation(created, rename))
    renames = [f for f in campaign.kills() if is_commit(f) and "broker" in f.step.title]
    assert len(renames) > 2
    for fault in renames:
        with campaign.prepared() as trial:
            assert trial.strike(fault, rename)[1]
            assert inside(trial, "find . -name one -o -name two | xargs cat | sort") == "one\ntwo\n"
