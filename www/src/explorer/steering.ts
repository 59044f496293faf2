// Steering by a contrast: the difference between the hidden states of two prompts is added to those of a third.

import { signal } from "@preact/signals";
import { Batch, type JobOptions, type Model } from "weft-llm";
import { Activity } from "../shared/activity.js";
import { codeOf, type Notice } from "../shared/notice.js";

/** Without the penalty, a small model that always takes its likeliest token soon repeats itself. */
const SAMPLING = { max_tokens: 24, temperature: 0, repeat_penalty: 1.15 };

export interface Continuations {
  prompt: string;
  plain: string;
  steered: string;
  strength: number;
  layer: number;
}

/** The mean of a text's hidden states after a layer. */
async function meanState(model: Model, text: string, layer: number, job: JobOptions): Promise<Float32Array> {
  // The state of any first token is huge, and the same for all texts. So a line break goes first, and is left out.
  const [batch, tokens] = [new Batch(), await model.tokenize(text, { addSpecial: false })];
  for (const token of await model.tokenize("\n")) batch.add(token);
  for (const token of tokens) batch.add(token, { hiddenStates: [layer] });
  const [context, mean] = [await model.createContext(), new Float32Array(model.info.embeddingSize)];
  const outputs = await context.decode(batch, job).finally(() => context.dispose());
  for (const index of outputs.indices) {
    outputs.getHiddenStateIth(index, layer).forEach((x, column) => (mean[column] += x / tokens.length));
  }
  return mean;
}

export class Steering {
  readonly texts = {
    away: signal("The kitchen: bread, ovens, cooks, cakes and the hot soup."),
    towards: signal("The sea: waves, ships, sailors, whales and the deep ocean."),
    prompt: signal("Last night I dreamed about"),
  };
  /** The multiple of the difference that is added. */
  readonly strength = signal(1);
  readonly continuations = signal<Continuations>();
  readonly activity = new Activity();
  #model?: Model;
  /** What the strength has no part in. It is dropped when a text changes. */
  #contrast?: { vector: Float32Array; plain: string };

  constructor(private readonly explain: (error: unknown) => Notice) {}

  use(model: Model | undefined): void {
    [this.#model, this.#contrast, this.continuations.value] = [model, undefined, undefined];
    this.run();
  }

  edit(name: keyof Steering["texts"], text: string): void {
    [this.texts[name].value, this.#contrast] = [text, undefined];
    this.run();
  }

  /** Continues the prompt, in place of any earlier run. */
  run(strength = this.strength.value): void {
    const model = this.#model;
    this.strength.value = strength;
    if (!model) return this.activity.cancel();
    void this.activity.run("Writing…", ({ signal }) =>
      this.#continue(model, strength, { signal }).catch((error: unknown) => {
        if (signal.aborted) return;
        this.continuations.value = undefined;
        return codeOf(error) === "context-full" ? { text: "A text is too long for this model." } : this.explain(error);
      }),
    );
  }

  async #continue(model: Model, strength: number, job: { signal: AbortSignal }): Promise<Notice | void> {
    const [away, towards, prompt] = Object.values(this.texts).map((text) => text.value);
    if (!away || !towards || !prompt) {
      this.continuations.value = undefined;
      return { text: "Steering needs all three texts." };
    }
    const layer = Math.floor((model.info.layerCount - 1) / 2);
    async function complete(vector?: Float32Array): Promise<string> {
      const steering = vector && [{ layer, vector, scale: strength }];
      return (await model.completions.create({ prompt, ...SAMPLING, steering }, job)).choices[0].text;
    }
    let contrast = this.#contrast;
    if (!contrast) {
      const [from, to] = [await meanState(model, away, layer, job), await meanState(model, towards, layer, job)];
      contrast = { vector: to.map((x, column) => x - from[column]), plain: await complete() };
      job.signal.throwIfAborted();
      this.#contrast = contrast;
    }
    const steered = await complete(contrast.vector);
    job.signal.throwIfAborted();
    this.continuations.value = { prompt, plain: contrast.plain, steered, strength, layer };
  }
}
