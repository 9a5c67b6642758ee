import { SandboxError } from "./error.js";

export interface Address {
  isSecure: boolean;
  socket: { socketPath: string } | { hostname: string; port: string };
  /** What comes before /v1, behind a proxy. */
  prefix: string;
}

export function parseEndpoint(endpoint: string): Address {
  const socketPath = /^unix:(?:\/\/(?=\/))?(.+)$/s.exec(endpoint)?.[1];
  if (socketPath) return { isSecure: false, socket: { socketPath }, prefix: "" };

  const text = /^[^/]+:\d+$/.test(endpoint) ? `http://${endpoint}` : endpoint;
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new SandboxError(
      "invalid_argument",
      `${JSON.stringify(endpoint)} is not an endpoint. Give unix:PATH, HOST:PORT or an http(s) URL`,
    );
  }
  const url = new URL(text);
  return {
    isSecure: url.protocol === "https:",
    socket: { hostname: url.hostname.replace(/^\[|\]$/g, ""), port: url.port },
    prefix: url.pathname.replace(/(\/v1)?\/*$/, ""),
  };
}
