import { SandboxError } from "./error.js";

/** The most characters of each stream or file that a tool gives to a model. */
export const TEXT_MAX = 30_000;

export type JsonSchema = {
  type: "object";
  properties: Record<string, { type: "string"; description: string }>;
  required: string[];
  additionalProperties: false;
};

export interface SandboxTool<Result = unknown> {
  description: string;
  inputSchema: JsonSchema;
  /** The same, under the name that some frameworks read. */
  inputSchemaJson: JsonSchema;
  /** It checks `input`. The message of a `SandboxError` is fit to be given to the model. */
  execute(input: unknown, context?: { abortSignal?: AbortSignal }): Promise<Result>;
}

/** `parameters` gives each a description. All are strings, and all are required. */
export function defineTool<Name extends string, Result>(
  description: string,
  parameters: Record<Name, string>,
  run: (input: Record<Name, string>, signal: AbortSignal | undefined) => Promise<Result>,
): SandboxTool<Result> {
  const names = Object.keys(parameters) as Name[];
  const inputSchema: JsonSchema = {
    type: "object",
    properties: Object.fromEntries(
      names.map((name) => [name, { type: "string", description: parameters[name] }]),
    ),
    required: names,
    additionalProperties: false,
  };
  return {
    description,
    inputSchema,
    inputSchemaJson: inputSchema,
    async execute(input, context) {
      const given = Object(input);
      const wrong = names.find((name) => typeof given[name] !== "string");
      if (wrong) throw new SandboxError("invalid_argument", `${wrong} must be given, as a string`);
      return run(given, context?.abortSignal);
    },
  };
}

/** Keeps the start and the end of output of any length, as a build's errors come at either. */
export class Clip {
  #head = "";
  #tail = "";
  #length = 0;

  add(text: string): this {
    const room = TEXT_MAX / 4 - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail = (this.#tail + text.slice(room)).slice((-TEXT_MAX * 3) / 4);
    this.#length += text.length;
    return this;
  }

  toString(): string {
    if (this.#length <= TEXT_MAX) return this.#head + this.#tail;
    // Half of a surrogate pair is not valid in the JSON of a model's API.
    const head = this.#head.replace(/[\ud800-\udbff]$/, "");
    const tail = this.#tail.replace(/^[\udc00-\udfff]/, "");
    return `${head}\n[${this.#length - head.length - tail.length} characters left out]\n${tail}`;
  }
}
