// The shell commands that the hub's pages and model cards offer for getting a model.

import { refuseField } from "../shared/check.js";

/** What a command names: a repo in any spelling, and perhaps a revision and one file or folder of it. */
export interface CommandTarget {
  name: string;
  revision?: string;
  path?: string;
}

/** The options of `hf download` that do not change what it gets, and whether each takes a value. */
const NEUTRAL_OPTIONS = new Map([
  ...["--local-dir", "--local-dir-use-symlinks", "--cache-dir", "--max-workers"].map((name) => [name, true] as const),
  ...["--quiet", "--force-download", "--resume-download"].map((name) => [name, false] as const),
]);

/** Splits a command as a shell would, and `--option=value` too. */
function wordsOf(command: string): string[] {
  const words = command.replace(/\\\r?\n/g, " ").match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return words.flatMap((word) => {
    const plain = word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2");
    return /^(--[\w-]+)=(.*)/.exec(plain)?.slice(1) ?? plain;
  });
}

function fromLlamaCpp(words: string[]): CommandTarget | undefined {
  const valueOf = (...names: string[]) => words.find((_, index) => names.includes(words[index - 1]));
  const name = valueOf("-hf", "-hfr", "--hf-repo");
  // Beside a repo, llama.cpp takes the path of its model for the file's name too.
  const path = valueOf("-hff", "--hf-file") ?? valueOf("-m", "--model");
  return name === undefined ? undefined : { name: path ? name.replace(/:.*/, "") : name, path };
}

function fromDownload(words: string[]): CommandTarget {
  const [operands, patterns, target]: [string[], string[], Partial<CommandTarget>] = [[], [], {}];
  for (let word; (word = words.shift()) !== undefined;) {
    if (word === "--revision") target.revision = words.shift();
    else if (word === "--include") patterns.push(...words.splice(0, 1));
    else if (word === "--repo-type" && words[0] === "model") words.shift();
    else if (NEUTRAL_OPTIONS.has(word)) words.splice(0, Number(NEUTRAL_OPTIONS.get(word)));
    else if (word.startsWith("-"))
      refuseField("the command", `has ${word}, which Weft cannot follow; name the model as hf:owner/repo`);
    else operands.push(word);
  }
  const [name = "", ...files] = [...operands, ...patterns];
  const [file = ""] = files;
  const [, tag] = /^\*[-.]?(\w+)(?:\*|\*?\.gguf)$/.exec(file) ?? [];
  const path = file.replace(/\/\*$/, "/");
  if (files.length > 1 || (!tag && /[*?[]/.test(path))) {
    refuseField("the command", `names several files; name one, as in hf:${name}/file.gguf, or the whole of hf:${name}`);
  }
  return tag ? { ...target, name: `${name}:${tag}` } : { ...target, name, path };
}

function targetOf([program, ...rest]: string[]): CommandTarget | undefined {
  const command = [program, ...rest].join(" ");
  if (/^(hf|huggingface-cli) download /.test(command)) return fromDownload(rest.slice(1));
  if (/llama|^-hf|^--hf-/.test(program) && program !== "ollama") return fromLlamaCpp([program, ...rest]);
  const [, name] =
    /^(?:ollama|docker model) (?:run|pull) ((?:hf|huggingface)\.co\/\S+)/.exec(command) ??
    /^git clone ((?:https:\/\/|git@)(?:hf|huggingface)\.co[/:]\S+)/.exec(command) ??
    [];
  return name === undefined ? undefined : { name };
}

/** Returns undefined for a text that is no such command. */
export function parseCommand(text: string): CommandTarget | undefined {
  const all = wordsOf(text);
  // A command may start by setting variables, such as GIT_LFS_SKIP_SMUDGE.
  const words = all.slice(all.findIndex((word) => !/^[A-Z_]+=/.test(word)));
  if (words.length < 2) return undefined;
  const hasToken = all.some((word) => /^(-hft|--(hf-)?token|HF_TOKEN=.*)$/.test(word));
  if (hasToken) refuseField("the command", "has a token; leave it out, and pass it in the option headers");
  return targetOf(words);
}
