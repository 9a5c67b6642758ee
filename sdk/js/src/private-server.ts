import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { SandboxError } from "./error.js";

let shared: Promise<string> | undefined;

/** The endpoint of this program's own server. One that has died is replaced. */
export function privateEndpoint(): Promise<string> {
  if (shared) return shared;
  const started = start(process.env.STOCKADE_BIN || "stockade", () => {
    if (shared === started) shared = undefined;
  });
  shared = started;
  return shared;
}

/**
 * The server ends when its stdin closes, which it does however this program ends. It has a session
 * of its own so that it outlasts Ctrl-C, for a handler that closes its sandboxes.
 */
function start(program: string, onEnd: () => void): Promise<string> {
  const server = spawn(program, ["serve", "--private"], { detached: true });
  let output = "";
  let complaint = "";

  return new Promise((resolve, reject) => {
    server.once("exit", onEnd).once("error", onEnd);
    server.once("error", (cause) => {
      const message =
        `cannot run ${program} (${cause.message}). Install Stockade, ` +
        "or set STOCKADE_BIN to its path, or set STOCKADE_ENDPOINT to use a server";
      reject(new SandboxError("binary_not_found", message, { cause }));
    });
    server.once("close", (code, signal) => {
      const why = complaint.trim() || `it ended with ${code ?? signal}. Try: ${program} doctor`;
      reject(new SandboxError("server_failed", `${program} serve did not start: ${why}`));
    });
    server.stderr?.setEncoding("utf8").on("data", (text: string) => {
      complaint = (complaint + text).slice(-4096);
    });
    server.stdout?.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (!output.includes("\n")) return;
      for (const pipe of server.stdio) (pipe as Socket).unref();
      server.unref();
      resolve(output.slice(0, output.indexOf("\n")));
    });
  });
}
