// Which files make up a safetensors checkpoint, by the rules of `transformers` and `sentence-transformers`.

import { messageOf, WeftError } from "../shared/errors.js";
import type { Checkpoint } from "../shared/protocol.js";
import type { Folder } from "./file.js";

/**
 * The questions on which a checkpoint's layout depends. A load answers them by reading, and a comparison from memory.
 */
export interface FolderInspector {
  /** Resolves to the file's text, or to undefined if there is no such file. */
  text(name: string, options: { optional: boolean }): Promise<string | undefined>;
  has(name: string): Promise<boolean>;
}

export const WEIGHTS = "model.safetensors";
export const INDEX = "model.safetensors.index.json";
export const ADAPTERS = ["adapter_model.safetensors", "adapter_model.bin"];

export const ADAPTER_CONFIG = "adapter_config.json";
const TOKENIZER = "tokenizer.json";
/** What older checkpoints have in its place. */
const VOCABULARIES = ["vocab.txt", "vocab.json"];
const OPTIONAL = [
  "tokenizer_config.json",
  "special_tokens_map.json",
  "generation_config.json",
  "chat_template.jinja",
  "additional_chat_templates/tool_use.jinja",
  "modules.json",
  "1_Pooling/config.json",
  INDEX,
];
/** `sentence-transformers` reads these only where there is a modules.json. */
const WITH_MODULES = ["config_sentence_transformers.json", "sentence_bert_config.json"];

/** These are read only for the option `images`. */
export const PROCESSOR_FILES = ["preprocessor_config.json", "processor_config.json", "chat_template.json"];

/** A cached checkpoint records this list, so that a later release can tell which files were never looked for. */
export const OPTIONAL_FILES = [...OPTIONAL, ...WITH_MODULES, ...ADAPTERS];

/** Whether a path is a folder, or one of a checkpoint's files, which stands for its folder. */
export function namesCheckpoint(path: string): boolean {
  return /(\/|\.safetensors|\.safetensors\.index\.json|\b(adapter_)?config\.json)$/i.test(path);
}

export function namedWeights(path: string): string | undefined {
  return /[^/]*\.safetensors(\.index\.json)?$/i.exec(path)?.[0];
}

/** A name that a model's own files give must not lead out of its folder. */
const staysInside = (path: string) => path.split("/").every((part) => /^(?!\.\.?$)[^\\]+$/.test(part));

/** The modules in modules.json that have a folder. If that list is malformed, the engine will say so. */
function modulesIn(modules = "[]"): { path: string; type: unknown }[] {
  try {
    return (JSON.parse(modules) as ReturnType<typeof modulesIn>).filter(({ path }) => staysInside(path));
  } catch {
    return [];
  }
}

function shardNames(indexName: string, index: string): string[] {
  try {
    // Python writes numbers that JSON lacks.
    const json = index.replace(/("(?:[^"\\]|\\.)*")|-?Infinity|NaN/g, (_, text?: string) => text ?? "null");
    const names = new Set(Object.values((JSON.parse(json) as { weight_map: Record<string, string> }).weight_map));
    if (names.size === 0) throw new Error("its weight_map is empty");
    for (const name of names)
      if (name.includes("/") || name.includes("\\")) throw new Error(`${name} is in another folder`);
    return [...names].sort();
  } catch (cause) {
    throw new WeftError("invalid-model", `cannot read ${indexName}: ${messageOf(cause)}`, { cause });
  }
}

export function lacks(folder: Folder, what: string): never {
  throw new WeftError("invalid-model", `there is no ${what} in ${folder.name}`);
}

/**
 * `transformers` applies an adapter that lies beside the weights, so loading them without it would give another model.
 */
async function refuseAdapter({ name, named }: Folder, inspector: FolderInspector): Promise<void> {
  // Whoever names the weights has asked for the base model.
  const present = await Promise.all(ADAPTERS.map(async (file) => (named ? named === file : inspector.has(file))));
  const adapter = ADAPTERS[present.indexOf(true)];
  if (!adapter) return;
  const advice = `load its base model, by naming ${WEIGHTS} or its index if that is here too, and give the folder to model.loadAdapter`;
  throw new WeftError("unsupported", `${adapter} in ${name} is an adapter; ${advice}`);
}

/** Reads a checkpoint's small files, and names the files of its weights. Those of Dense modules come last. */
export async function readCheckpoint(
  folder: Folder,
  inspector: FolderInspector,
  images?: boolean,
): Promise<{ checkpoint: Checkpoint; weights: string[] }> {
  const documents: Record<string, string> = {};
  async function read(names: string[], optional: boolean): Promise<void> {
    const unread = [...new Set(names)].filter((name) => !Object.hasOwn(documents, name));
    const texts = await Promise.all(unread.map((name) => inspector.text(name, { optional })));
    unread.forEach((name, index) => {
      const text = texts[index];
      if (text !== undefined) documents[name] = text;
      else if (!optional) lacks(folder, name);
    });
  }

  const reads = [
    refuseAdapter(folder, inspector),
    read(["config.json"], false),
    read([TOKENIZER, ...OPTIONAL, ...(images ? PROCESSOR_FILES : [])], true),
  ];
  // The reads run at once but fail in this order, so that a lone adapter is not reported as a missing config.
  for (const pending of reads) pending.catch(() => {});
  for (const pending of reads) await pending;
  if (!(TOKENIZER in documents)) await read([...VOCABULARIES, "merges.txt", "added_tokens.json"], true);
  if (![TOKENIZER, ...VOCABULARIES].some((name) => name in documents)) lacks(folder, TOKENIZER);
  const { "modules.json": modules, "config.json": config, [INDEX]: index } = documents;
  const listed = modulesIn(modules);
  if (modules !== undefined) await read([...WITH_MODULES, ...listed.map(({ path }) => `${path}/config.json`)], true);
  const dense = listed
    .filter(({ type }) => /^sentence_transformers\..*\.Dense$/.test(String(type)))
    .map(({ path }) => `${path}/${WEIGHTS}`);

  async function weights(): Promise<string[]> {
    // The config is searched as text, because Python writes values such as NaN that JSON.parse refuses.
    const stated = /"transformers_weights"\s*:\s*"([^"/\\]+)"/.exec(config)?.[1];
    // A folder that was saved twice may have both a single file and an index. The file wins, as in `transformers`.
    const name = folder.named ?? stated ?? (index === undefined || (await inspector.has(WEIGHTS)) ? WEIGHTS : INDEX);
    if (name.endsWith(".index.json")) {
      await read([name], false);
      return shardNames(name, documents[name]);
    }
    const shards = index === undefined || name === WEIGHTS ? [] : shardNames(INDEX, index);
    return shards.includes(name) ? shards : [name];
  }
  return { weights: [...(await weights()), ...dense], checkpoint: { name: folder.name, documents } };
}
