// Which of a folder's files make up the model.

import { messageOf, WeftError } from "../errors.js";
import { readDocument } from "./document.js";
import { type Folder, type ModelFile, POOLING } from "./file.js";
import { chooseGguf, ggufNames } from "./gguf-choice.js";

/** The small files of a safetensors checkpoint, as text. */
export interface Checkpoint {
  name: string;
  config: string;
  tokenizer: string;
  tokenizerConfig?: string;
  generationConfig?: string;
  chatTemplate?: string;
  modules?: string;
  pooling?: string;
}

export interface ModelFiles {
  /** Those that hold weights. */
  files: ModelFile[];
  /** Absent for GGUF. */
  checkpoint?: Checkpoint;
}

const REQUIRED = ["config.json", "tokenizer.json"];
const INDEX = "model.safetensors.index.json";

/** Whether a path is a folder, or one of a checkpoint's files, which stands for its folder. */
export function namesCheckpoint(path: string): boolean {
  return /(\/|\.safetensors|\.safetensors\.index\.json|\bconfig\.json)$/.test(path);
}

export function namedWeights(path: string): string | undefined {
  return /[^/]*\.safetensors$/.exec(path)?.[0];
}

function shardNames(index: string): string[] {
  try {
    const names = new Set(Object.values((JSON.parse(index) as { weight_map: Record<string, string> }).weight_map));
    if (names.size === 0) throw new Error("its weight_map is empty");
    for (const name of names)
      if (name.includes("/") || name.includes("\\")) throw new Error(`${name} is in another folder`);
    return [...names].sort();
  } catch (cause) {
    throw new WeftError("invalid-model", `cannot read ${INDEX}: ${messageOf(cause)}`, { cause });
  }
}

export async function readLayout(folder: Folder): Promise<ModelFiles> {
  const lacks = (what: string): never => {
    throw new WeftError("invalid-model", `there is no ${what} in ${folder.name}`);
  };
  if (!folder.named && folder.names && !folder.names.some((name) => name === INDEX || name === "model.safetensors")) {
    return ggufNames(folder).length > 0
      ? { files: chooseGguf(folder) }
      : lacks(`GGUF file, model.safetensors or ${INDEX}`);
  }
  const documents = [
    ...REQUIRED,
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "modules.json",
    POOLING,
    INDEX,
  ];
  const [
    config = lacks("config.json"),
    tokenizer = lacks("tokenizer.json"),
    tokenizerConfig,
    generationConfig,
    chatTemplate,
    modules,
    pooling,
    index,
  ] = await Promise.all(documents.map((name) => readDocument(folder, name, { optional: !REQUIRED.includes(name) })));
  const listed = index === undefined ? ["model.safetensors"] : shardNames(index);
  const shards = folder.named === undefined || listed.includes(folder.named) ? listed : [folder.named];
  return {
    files: shards.map((name) => (folder.names?.includes(name) === false ? lacks(name) : folder.file(name))),
    checkpoint: {
      name: folder.name,
      config,
      tokenizer,
      tokenizerConfig,
      generationConfig,
      chatTemplate,
      modules,
      pooling,
    },
  };
}
