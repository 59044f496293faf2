// A small multiple-choice task for lm-evaluation-harness, with five worked examples. The questions are model-written.

import { execFile } from "node:child_process";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

/** Each has its right answer first. */
const EXAMPLES = [
  ["Which gas do plants take in to make sugar?", "carbon dioxide", "helium", "argon"],
  ["What do bees collect from flowers to make honey?", "nectar", "bark", "salt water"],
  ["Which planet is closest to the Sun?", "Mercury", "Saturn", "Neptune"],
  ["What is frozen water called?", "ice", "steam", "sand"],
  ["Which organ pumps blood through the body?", "the heart", "the liver", "the skin"],
];
const QUESTIONS = [
  ["What is the capital of Norway?", "Oslo", "Århus", "Buenos Aires", "Kyōto"],
  ["How many legs does a spider have?", "eight", "six", "104", "none at all"],
  ["Which metal is liquid at room temperature?", "mercury", "iron", "gold", "stainless steel"],
  ["What colour do blue and yellow paint make?", "green", "purple", "orange", "a dull grey"],
  ["Which animal is a mammal?", "the whale", "the shark", "the trout", "the frog"],
  ["At what temperature does water boil at sea level?", "100 °C", "0 °C", "37 °C", "451 °F"],
];

const asLines = (rows) => rows.map(([question, ...choices]) => JSON.stringify({ question, choices })).join("\n");

/** Runs the harness on a model of this kind. Resolves to the log-likelihood and the greediness of each answer. */
export async function runTask({ python = "python3", env }, kind, modelArguments, ...more) {
  const folder = await mkdtemp(join(tmpdir(), "weft-harness-"));
  const task = {
    task: "quiz",
    dataset_path: "json",
    dataset_kwargs: { data_files: { train: "train.jsonl", test: "test.jsonl" } },
    test_split: "test",
    fewshot_split: "train",
    fewshot_config: { sampler: "first_n" },
    num_fewshot: EXAMPLES.length,
    output_type: "multiple_choice",
    doc_to_text: "Question: {{question}}\nAnswer:",
    doc_to_choice: "choices",
    doc_to_target: 0,
    metric_list: [{ metric: "acc" }],
  };
  const files = {
    "quiz.yaml": JSON.stringify(task),
    "train.jsonl": asLines(EXAMPLES),
    "test.jsonl": asLines(QUESTIONS),
  };
  try {
    for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
    const options = ["--tasks", "quiz", "--include_path", ".", "--log_samples", "--output_path", "out", ...more];
    await promisify(execFile)(python, ["-m", "lm_eval", "--model", kind, "--model_args", modelArguments, ...options], {
      cwd: folder,
      env: { ...(env ?? process.env), HF_DATASETS_CACHE: folder, HF_DATASETS_OFFLINE: "1" },
    });
    const log = (await readdir(folder, { recursive: true })).find((name) => name.includes("samples_"));
    const samples = (await readFile(join(folder, log), "utf8")).trim().split("\n");
    const answers = samples.flatMap((line) => JSON.parse(line).filtered_resps);
    return answers.map(([logprob, isGreedy]) => [Number(logprob), isGreedy === "True"]);
  } finally {
    await rm(folder, { recursive: true });
  }
}
