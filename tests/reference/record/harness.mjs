// Records what lm-evaluation-harness makes of the task in `harness/` with `transformers`. PYTHON must have both.

import { writeFile } from "node:fs/promises";
import { runTask } from "../harness/task.mjs";

const model = "pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32";
const answers = await runTask({ python: process.env.PYTHON }, "hf", model, "--device", "cpu");
await writeFile(new URL("../answers/harness.json", import.meta.url), `${JSON.stringify(answers)}\n`);
