// All that the caller's thread can ask of a worker.

import { contextMethods } from "./contexts.js";
import { embeddingMethods } from "./embeddings.js";
import { evaluationMethods } from "./evaluation.js";
import { generationMethods } from "./generation.js";
import { instanceMethods } from "./instance.js";
import { modelMethods } from "./model.js";

export const methods = {
  ...instanceMethods,
  ...modelMethods,
  ...contextMethods,
  ...evaluationMethods,
  ...embeddingMethods,
  ...generationMethods,
};

export type Methods = typeof methods;
