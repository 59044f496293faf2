// What a visitor is told when sound could not be turned into text.

import { WeftError } from "weft-llm";
import type { ModelPicker } from "./model-picker.js";
import { errorNotice, type Notice } from "./notice.js";

/** `subject` names the sound, and `retry` tries it again. */
export function speechNotice(error: unknown, picker: ModelPicker, subject: string, retry: () => void): Notice {
  if (error instanceof WeftError && error.param === "file") {
    const fault = error.code === "unsupported" ? "is not sound that this browser can read" : "is empty or damaged";
    return errorNotice(`${subject} ${fault}.`, error);
  }
  return picker.explain(error, retry);
}
