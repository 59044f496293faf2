import { WeftError } from "weft-llm";

function forDownload(message: string): string {
  if (/status 40[13]/.test(message)) {
    return "That model does not exist, or needs a sign-in. Check its name, or download its GGUF file yourself and open that.";
  }
  if (message.includes("status 404")) return "There is no such model. Check its name or address.";
  if (/status (429|5\d\d)/.test(message)) return "The server is busy or in trouble. Try again in a minute.";
  if (!navigator.onLine) return "You are offline. Only stored models and your own files can be loaded.";
  return "The download failed. Check your connection and try again. Some servers do not let other sites read their files.";
}

/** What a failure means to a visitor, and what they can do. The error's own message has the details. */
export function adviceFor(error: unknown): string | undefined {
  if (!(error instanceof WeftError)) return undefined;
  switch (error.code) {
    case "download-failed":
      return forDownload(error.message);
    case "invalid-model":
      return "That is not a whole, working model. Weft opens a GGUF file, or the folder of a safetensors checkpoint.";
    case "unsupported":
      if (error.message.includes("no chat template")) {
        return 'This model was not made for chat. Look for its "Instruct" version, or try it in the explorer.';
      }
      return "Weft cannot do that with this model, or in this browser. Try a recommended model, in a current browser.";
    case "out-of-memory":
      return "There is not enough memory. Unload the present model, close other tabs, or choose a smaller model.";
    case "context-full":
      return "This is more text than the model's context holds. Shorten it or start afresh, or load the model with a larger context.";
    case "device-lost":
    case "internal":
    case "disposed":
      return "The model has stopped. Load it again.";
    default:
      return undefined;
  }
}
