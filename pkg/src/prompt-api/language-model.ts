// The `LanguageModel` class: the specification's surface, with its signals, its queue of calls and its exceptions.

import type { LoadOptions } from "../loading/options.js";
import { onAbort, unlessAborted } from "../shared/job.js";
import { Semaphore } from "../shared/queue.js";
import type { ModelSource } from "../shared/types.js";
import { isWeftError, notSupported, translated } from "./errors.js";
import { Host, type Lease, type Loaders } from "./host.js";
import { Monitor } from "./monitor.js";
import { checkRanges, obstacleIn, paramsOf, readCoreOptions, readEffort } from "./options.js";
import { type Prompt, readPrompt } from "./prompt.js";
import { type Call, Session } from "./session.js";
import type * as api from "./types.js";
import { dictionary, emitter, isSequence, optionalSignal } from "./webidl.js";

type Options = api.LanguageModelPromptOptions;

const nothing = () => {};

/** Releases the model for a session that is dropped without `destroy`. */
const dropped = /* @__PURE__ */ new FinalizationRegistry<Lease>((lease) => lease.release());

class SessionObject extends EventTarget implements api.LanguageModel {
  readonly [Symbol.toStringTag] = "LanguageModel";
  declare oncontextoverflow: api.LanguageModel["oncontextoverflow"];
  declare onquotaoverflow: api.LanguageModel["oncontextoverflow"];
  readonly #emitOverflow = emitter(this, "contextoverflow", "quotaoverflow");
  readonly #destruction = new AbortController();
  readonly #queue = new Semaphore(1);
  readonly #host: Host;
  readonly #session: Session;

  /** `signal` destroys it. */
  constructor(host: Host, session: Session, signal?: AbortSignal) {
    super();
    if (!(session instanceof Session)) throw new TypeError("use LanguageModel.create()");
    [this.#host, this.#session] = [host, session];
    const lease = host.lease();
    const stopListening = onAbort(signal, () => this.#destruction.abort(signal!.reason));
    onAbort(this.#destruction.signal, () => (stopListening(), lease.release()));
    dropped.register(this, lease);
  }

  get contextUsage(): number {
    return this.#session.history.usage;
  }

  get contextWindow(): number {
    return this.#session.history.window;
  }

  get inputUsage(): number {
    return this.contextUsage;
  }

  get inputQuota(): number {
    return this.contextWindow;
  }

  get samplingMode(): api.LanguageModelSamplingMode | null {
    const { mode, topK, temperature } = this.#session.options;
    return (topK ?? temperature) === undefined ? mode : null;
  }

  get thinkingEffort(): api.LanguageModelThinkingEffort {
    return this.#session.options.effort;
  }

  get topK(): number {
    return this.#session.sampling.top_k;
  }

  get temperature(): number {
    return this.#session.sampling.temperature;
  }

  async prompt(input: api.LanguageModelPrompt, options?: Options): Promise<string> {
    let reply = "";
    await this.#answer(input, options, this.#signalOf(options), (text) => (reply += text));
    return reply;
  }

  promptStreaming(input: api.LanguageModelPrompt, options?: Options): ReadableStream<string> {
    // A bad option throws at once, and only a bad prompt fails the stream.
    readEffort(dictionary("options", options));
    const cancellation = new AbortController();
    const signal = AbortSignal.any([this.#signalOf(options), cancellation.signal]);
    return new ReadableStream({
      start: (stream) => {
        this.#answer(input, options, signal, (text) => signal.aborted || stream.enqueue(text)).then(
          () => cancellation.signal.aborted || stream.close(),
          (error) => stream.error(error),
        );
      },
      cancel: () => cancellation.abort(),
    });
  }

  async append(input: api.LanguageModelPrompt, options?: { signal?: AbortSignal }): Promise<void> {
    const call = this.#callOf(this.#signalOf(options), nothing);
    const prompt = this.#read(input);
    return this.#inTurn(call.signal, async () => this.#session.append(await prompt, call), prompt);
  }

  async measureContextUsage(input: api.LanguageModelPrompt, options?: Options): Promise<number> {
    const signal = this.#signalOf(options);
    const measured = this.#read(input, options).then(({ messages }) => this.#session.history.measure(messages, signal));
    return this.#settle(measured, signal);
  }

  measureInputUsage(input: api.LanguageModelPrompt, options?: Options): Promise<number> {
    return this.measureContextUsage(input, options);
  }

  async clone(options?: { signal?: AbortSignal }): Promise<api.LanguageModel> {
    const session = await this.#inTurn(this.#signalOf(options), () => Promise.resolve(this.#session.clone()));
    return new (this.constructor as typeof SessionObject)(this.#host, session);
  }

  destroy(): void {
    this.#destruction.abort(new DOMException("the session has been destroyed", "AbortError"));
  }

  /** The signal of one call. It throws if that is aborted already. */
  #signalOf(options: { signal?: AbortSignal } | undefined): AbortSignal {
    const signal = AbortSignal.any([this.#destruction.signal, ...optionalSignal(dictionary("options", options))]);
    signal.throwIfAborted();
    return signal;
  }

  #callOf(signal: AbortSignal, onText: Call["onText"]): Call {
    return { signal, onText, onOverflow: () => this.#emitOverflow((type) => new Event(type)) };
  }

  #read(input: unknown, options?: Options): Promise<Prompt> {
    return readPrompt(input, this.#session.options.inputs.includes("image"), dictionary("options", options));
  }

  #answer(input: unknown, options: Options | undefined, signal: AbortSignal, onText: Call["onText"]): Promise<void> {
    const prompt = this.#read(input, options);
    return this.#inTurn(signal, async () => this.#session.prompt(await prompt, this.#callOf(signal, onText)), prompt);
  }

  /** Does the work after that of all earlier calls. If `prompt` is refused, the call fails without waiting for them. */
  async #inTurn<T>(signal: AbortSignal, work: () => Promise<T>, prompt?: Promise<Prompt>): Promise<T> {
    const done = this.#queue.run(() => (signal.throwIfAborted(), work()));
    return (await this.#settle(Promise.all([done, prompt]), signal))[0];
  }

  async #settle<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      return await unlessAborted(work, signal);
    } catch (error) {
      if (isWeftError(error, "internal", "device-lost")) await this.#host.checkHealth();
      throw translated(error, "UnknownError");
    }
  }
}

/** Makes all of a session but its object. */
async function createSession(host: Host, options: api.LanguageModelCreateOptions, signal: AbortSignal) {
  const { initialPrompts = [] } = options;
  const core = readCoreOptions(options);
  checkRanges(core);
  if (!isSequence(initialPrompts)) throw new TypeError("initialPrompts must be an array");
  const messages = [...initialPrompts];
  const reading = messages.length > 0 && readPrompt(messages, core.inputs.includes("image"), {}, "initialPrompts");
  if (reading) reading.catch(nothing);
  signal.throwIfAborted();
  const monitor = new Monitor(signal);
  options.monitor?.(monitor.target);
  const initial = await reading;
  const obstacle = obstacleIn(core, Boolean(host.options.images));
  if (obstacle) throw notSupported(obstacle);

  signal.throwIfAborted();
  const lease = host.lease(monitor.onProgress);
  try {
    monitor.report(0);
    const session = new Session(await unlessAborted(lease.model, signal), core);
    monitor.report(1);
    if (initial) await session.append(initial, { signal, onOverflow: nothing, onText: nothing }, true);
    // As in a browser, a listener's promises settle before `create` does, and so can still abort it.
    await new Promise((resolve) => setTimeout(resolve));
    signal.throwIfAborted();
    return session;
  } finally {
    lease.release();
  }
}

export function languageModelClass(
  loaders: Loaders,
  source: ModelSource,
  loadOptions?: LoadOptions,
): api.LanguageModelClass {
  const host = new Host(loaders, source, { ...loadOptions });
  const stateOfHost = () => host.state().catch((error) => Promise.reject(translated(error, "UnknownError") as Error));

  class LanguageModel extends SessionObject {
    static async create(given?: api.LanguageModelCreateOptions): Promise<api.LanguageModel> {
      const options = dictionary("options", given);
      const signal = AbortSignal.any(optionalSignal(options));
      try {
        return new LanguageModel(host, await createSession(host, options, signal), options.signal);
      } catch (error) {
        throw translated(error, "OperationError");
      }
    }

    static async availability(options?: api.LanguageModelCreateCoreOptions): Promise<api.Availability> {
      const obstacle = obstacleIn(readCoreOptions(dictionary("options", options)), Boolean(host.options.images));
      return obstacle ? "unavailable" : (await stateOfHost()).availability;
    }

    static async params(): Promise<api.LanguageModelParams | null> {
      const { info } = await stateOfHost();
      return info ? paramsOf(info) : null;
    }
  }
  return LanguageModel as unknown as api.LanguageModelClass;
}
