// All that the caller's thread can ask of a worker.

import { contextMethods } from "./contexts.js";
import { embeddingMethods } from "./embeddings.js";
import { evaluationMethods } from "./evaluation.js";
import { generationMethods } from "./generation.js";
import { gpuMethods } from "./gpu.js";
import { instanceMethods } from "./instance.js";
import { modelMethods } from "./model.js";

export const methods = {
  ...instanceMethods,
  ...gpuMethods,
  ...modelMethods,
  ...contextMethods,
  ...evaluationMethods,
  ...embeddingMethods,
  ...generationMethods,
};

export type Methods = typeof methods;
