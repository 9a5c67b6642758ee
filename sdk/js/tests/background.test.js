import assert from "node:assert/strict";
import { test } from "node:test";
import { open, refuses, sleeper, waitFor } from "./support.js";

async function finish(sandbox, command, options) {
  const { id } = await sandbox.startBackgroundCommand(command, options);
  return sandbox.getBackgroundCommand(id, { wait: 60 });
}

test("a background command runs, shows its output so far, and is cancelled", async (t) => {
  const sandbox = await open(t);
  const sleep = sleeper();
  const { id, startedAt, ...started } = await sandbox.startBackgroundCommand(
    `echo up; ${sleep.command}`,
  );
  assert.ok(Date.parse(startedAt) > 0);
  assert.deepEqual(started, {
    status: "running",
    exitCode: null,
    signal: null,
    finishedAt: null,
    heartbeatStatus: "disabled",
    lastHeartbeatAt: null,
    lastHeartbeatError: null,
    heartbeatFailureCount: 0,
  });
  await sleep.started();
  await waitFor(async () => (await sandbox.getBackgroundCommandOutput(id)).stdout === "up\n");
  assert.equal((await sandbox.getBackgroundCommand(id, { wait: 0.05 })).status, "running");

  const ended = await sandbox.cancelBackgroundCommand(id);
  assert.deepEqual([ended.status, ended.signal], ["canceled", "SIGTERM"]);
  assert.ok(Date.parse(ended.finishedAt) > 0);
  await sleep.ended();
  assert.deepEqual(await sandbox.listBackgroundCommands(), [ended]);
});

test("its status tells how it ended", async (t) => {
  const sandbox = await open(t);
  const cases = [
    ["cat", {}, ["completed", 0, null]],
    ["exit 137", {}, ["failed", 137, null]],
    ["kill -KILL $$", {}, ["failed", 137, "SIGKILL"]],
    [sleeper().command, { timeout: 0.1 }, ["failed", 124, null]],
  ];
  for (const [command, options, expected] of cases) {
    const { status, exitCode, signal } = await finish(sandbox, command, options);
    assert.deepEqual([status, exitCode, signal], expected, command);
  }
  assert.equal((await sandbox.listBackgroundCommands()).length, cases.length);
});

test("its output comes whole, or from an offset", async (t) => {
  const sandbox = await open(t);
  const options = { cwd: "/tmp", env: { WORD: "é" }, stdin: "given\n" };
  const { id } = await finish(sandbox, "pwd; cat; echo $WORD >&2", options);
  const whole = await sandbox.getBackgroundCommandOutput(id);
  assert.deepEqual(
    [whole.stdout, whole.stderr, whole.stdoutTruncated],
    ["/tmp\ngiven\n", "é\n", false],
  );
  const rest = await sandbox.getBackgroundCommandOutput(id, { offset: whole.nextOffset });
  assert.deepEqual([rest.stdout, rest.stderr, rest.nextOffset], ["", "", 14]);
});

test("output that the log has dropped is marked, and the end is there", async (t) => {
  const sandbox = await open(t);
  const { id } = await finish(sandbox, "yes 0123456789 | head -c 20M; echo last");
  const { stdout, stdoutTruncated } = await sandbox.getBackgroundCommandOutput(id);
  assert.ok(stdoutTruncated && stdout.endsWith("last\n"));
});

test("another sandbox's command is out of reach", async (t) => {
  const [ours, theirs] = [await open(t), await open(t)];
  const { id } = await theirs.startBackgroundCommand(sleeper().command);
  await refuses(ours.getBackgroundCommand(id), "job_not_found");
  await refuses(ours.getBackgroundCommandOutput(id), "job_not_found");
  await refuses(ours.cancelBackgroundCommand(id), "job_not_found");
  await refuses(ours.getBackgroundCommand("nothing"), "job_not_found");
  assert.equal((await theirs.getBackgroundCommand(id)).status, "running");
});
