// What a visitor is told when a model has not loaded, and what they are offered next.

import { size } from "./format.js";
import { areDefault, DEFAULT_OPTIONS, type OptionFields } from "./load-options.js";
import { codeOf, endsModel, messageOf, type Notice, noticeOf, Problem, type Step } from "./notice.js";
import { nameOf, type Source } from "./source.js";
import { isWhole, storedModels } from "./stored-models.js";

/** A load that has not succeeded, and the ways to go on from it. */
export interface LoadAttempt {
  source: Source;
  options: OptionFields;
  load: (source: Source, change?: OptionFields) => unknown;
  chooseAnother: Step;
  dismiss: () => void;
}

/** So many of a repo's files are offered as buttons. The details list them all. */
const MOST_FILES = 6;

/** A whole repo on the hub, by its name or its page, and perhaps with a tag. */
const REPO = /^(?:hf:|(?:https:\/\/)?(?:hf|huggingface)\.co\/)([\w.-]+\/[\w.@-]+)(?::|$)/;

/** A repo that lacks the tag, or holds several models, is answered with the files that it has. */
function choiceOfFiles(error: unknown, { source, load, chooseAnother }: LoadAttempt): Problem | undefined {
  const [, name] = (typeof source === "string" && REPO.exec(source)) || [];
  const repo = name && `hf:${name}`;
  const lacking = /no GGUF file of type (\S+), (?:only (.*))?/.exec(messageOf(error));
  const files = lacking?.[2] ?? /choose one of (.*)/.exec(messageOf(error))?.[1];
  if (!lacking && !files) return undefined;

  const fault = lacking ? `This model does not come as “${lacking[1]}”.` : "There are several models in that place.";
  if (!repo) return new Problem(`${fault} Choose one of ${files ?? "the other models"}.`, { cause: error });
  if (!files) {
    const steps = [{ label: "Load it as it is", take: () => load(repo) }, chooseAnother];
    return new Problem(fault, { cause: error, steps });
  }
  const firstParts = files.split(", ").filter((file) => !/-(?!00001)\d{5}-of-/.test(file));
  const steps = firstParts.slice(0, MOST_FILES).map((file) => ({ label: file, take: () => load(`${repo}/${file}`) }));
  return new Problem(`${fault} Choose one of its files.`, { cause: error, steps: [...steps, chooseAnother] });
}

function downloadProblem(cause: unknown, { source, load, chooseAnother }: LoadAttempt): Problem {
  const status = Number(/status (\d+)/.exec(messageOf(cause))?.[1]);
  const retry = { label: "Try again", take: () => load(source) };
  const problem = (text: string, ...steps: Step[]) => new Problem(text, { cause, steps });
  if (status === 401 || status === 403) {
    const advice = "Check its name, or download its GGUF file yourself and open that.";
    return problem(`That model does not exist, or needs a sign-in. ${advice}`, chooseAnother);
  }
  if (status === 404) return problem("There is no such model. Check its name or address.", chooseAnother);
  if (status === 429 || status >= 500) return problem("The server is busy or in trouble. Wait a minute.", retry);
  if (!navigator.onLine) {
    return problem("You are offline. Only stored models and your own files can be loaded.", retry, chooseAnother);
  }
  const advice = "Check your connection. Some servers do not let other sites read their files.";
  return problem(`The download failed. ${advice}`, retry, chooseAnother);
}

/** Whether a load might succeed with other options, as opposed to another source. */
export const mayBlameOptions = (error: unknown): boolean =>
  endsModel(error) || codeOf(error) === "unsupported" || codeOf(error) === "out-of-memory";

function problemOf(cause: unknown, attempt: LoadAttempt): unknown {
  if (
    attempt.options.images &&
    /image encoder|projector/.test(messageOf(cause)) &&
    codeOf(cause) !== "download-failed"
  ) {
    const advice = "With a GGUF file of your own, open its “mmproj” file together with it.";
    return new Problem(`No image encoder was found that fits this model. ${advice}`, {
      cause,
      steps: [attempt.chooseAnother],
    });
  }
  switch (codeOf(cause)) {
    case "download-failed":
      return downloadProblem(cause, attempt);
    case "invalid-argument":
      return new Problem("That is not a model's name, address or file. A name looks like owner/repo:Q4_K_M.", {
        cause,
      });
    case "invalid-model":
      return (
        choiceOfFiles(cause, attempt) ??
        new Problem("That is not a whole, working model. Open a GGUF file, or a checkpoint's folder.", { cause })
      );
    case "invalid-state": {
      const steps = [{ label: "Try again", take: () => attempt.load(attempt.source) }];
      return new Problem("The browser's storage cannot be read just now.", { cause, steps });
    }
    case "out-of-memory":
      return new Problem("There is not enough memory. Unload the present model, or close other tabs.", { cause });
  }
  if (!mayBlameOptions(cause)) return cause;
  const how = attempt.options.backend === "webgpu" ? "on this device's GPU" : "in this browser";
  return new Problem(`That model cannot be run ${how}.`, { cause });
}

export function failureNotice(error: unknown, attempt: LoadAttempt): Notice {
  const { source, options, load, chooseAnother } = attempt;
  const plainly = { label: "Load with the default options", take: () => load(source, DEFAULT_OPTIONS) };
  const steps = mayBlameOptions(error) && !areDefault(options) ? [plainly, chooseAnother] : [chooseAnother];
  return noticeOf(problemOf(error, attempt), steps);
}

/** Says how much of a cancelled download was kept. The list of stored models must be up to date. */
export function cancelNotice({ source, load, dismiss }: LoadAttempt): Notice {
  const kept = typeof source === "string" ? storedModels.find(source) : undefined;
  const stopped = `${nameOf(source)} was not loaded.`;
  if (!kept?.bytes || isWhole(kept)) return { text: stopped, steps: [{ label: "Load it", take: () => load(source) }] };
  const amount = `${size(kept.bytes)} of its ${size(kept.totalBytes)}`;
  return {
    text: `${stopped} ${amount} are kept on this device, so the download can go on from there.`,
    steps: [
      { label: "Resume", take: () => load(source) },
      { label: "Delete what was kept", take: async () => (await storedModels.deleteIfConfirmed(kept)) && dismiss() },
    ],
  };
}

/** Warns if a model that was just downloaded is not in the cache. The list of stored models must be up to date. */
export function storageNotice(source: string): Notice | undefined {
  if (isWhole(storedModels.find(source))) return undefined;
  const text = storedModels.list.value
    ? "The browser had no space to store this model, or does not allow it. The next visit downloads it again."
    : "The browser's storage cannot be read, so it may be that the next visit downloads it again.";
  return { text };
}
