// Writes values as JavaScript, Python and each tool format's template would.

import { UNLISTED } from "./draw.mjs";

/** `repr` of a float. `tests/reference/python-json.test.mjs` holds this and `dumps` to Python itself. */
function pythonFloat(number) {
  const [mantissa, exponent] = number.toExponential().split("e");
  if (exponent < -4 || exponent >= 16) return `${mantissa}e${exponent[0]}${exponent.slice(1).padStart(2, "0")}`;
  return Number.isInteger(number) ? `${number}.0` : String(number);
}

/** `json.dumps`, where every number is a float. */
export function dumps(value, indent, outer = "\n") {
  if (typeof value === "number") return pythonFloat(value);
  if (value === null || typeof value !== "object") {
    return JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt().toString(16).padStart(4, "0")}`);
  }
  const [inner, isArray] = [outer + " ".repeat(indent ?? 0), Array.isArray(value)];
  const member = ([key, item]) => (isArray ? "" : `${dumps(key)}: `) + dumps(item, indent, inner);
  const members = Object.entries(value).map(member);
  const body = indent && members.length ? inner + members.join(`,${inner}`) + outer : members.join(", ");
  return isArray ? `[${body}]` : `{${body}}`;
}

const python = (value, json) => ({ null: "None", true: "True", false: "False" })[json(value)] ?? json(value);

/** Keys are sorted, as by its template, but those that the schema does not list come last. */
function gemma(value, json) {
  if (typeof value === "string") return `<|"|>${value}<|"|>`;
  if (value === null || typeof value !== "object") return python(value, json);
  if (Array.isArray(value)) return `[${value.map((item) => gemma(item, json))}]`;
  const rank = (key) => `${Number(value[UNLISTED]?.includes(key) ?? 0)}${key.toLowerCase()}`;
  const keys = Object.keys(value).sort((a, b) => Buffer.compare(Buffer.from(rank(a)), Buffer.from(rank(b))));
  const name = (key) => (/^$|^ |["<>=:,()[\]{}\n]/.test(key) ? gemma(key) : key);
  return `{${keys.map((key) => `${name(key)}:${gemma(value[key], json)}`)}}`;
}

const each = (value, write) => Object.entries(value).map(([key, item]) => write(key, item));
const bare = (value, json) => (typeof value === "string" ? value : python(value, json));

export const XML_FORMATS = ["Qwen3.5", "MiniCPM5"];

/** A call of `f` in each format, given its arguments and a function that writes JSON. */
export const CALLS = {
  Qwen: (value, json) => `<tool_call>\n{"name": "f", "arguments": ${json(value)}}\n</tool_call>`,
  "Qwen3.5": (value, json) => {
    const parameters = each(value, (key, item) => `<parameter=${key}>\n${bare(item, json)}\n</parameter>\n`);
    return `<tool_call>\n<function=f>\n${parameters.join("")}</function>\n</tool_call>`;
  },
  "Llama 3": (value, json) => `{"name": "f", "parameters": ${json(value)}}`,
  LFM2: (value, json) =>
    `<|tool_call_start|>[f(${each(value, (key, item) => `${key}=${python(item, json)}`).join(", ")})]<|tool_call_end|>`,
  "Gemma 4": (value, json) => `<|tool_call>call:f${gemma(value, json)}<tool_call|>`,
  Ministral: (value, json) => `[TOOL_CALLS]f[ARGS]${json(value)}`,
  MiniCPM5: (value, json) => {
    const guarded = (item) =>
      typeof item === "string" && /[<&\n]/.test(item) ? `<![CDATA[${item}]]>` : bare(item, json);
    return `<function name="f">${each(value, (key, item) => `<param name="${key}">${guarded(item)}</param>`).join("")}</function>`;
  },
};
