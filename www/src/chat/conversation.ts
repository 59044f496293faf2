import { Batch, type ChatMessage, type Context, type Model, type Sampler } from "weft-llm";
import { stopwatch } from "../shared/format.js";
import { commonPrefixLength } from "../shared/tokens.js";

export interface ReplyUpdate {
  /** What the reply has gained since the last update. */
  text: string;
  tokens: number;
  /** Unknown until a second token has been made. */
  tokensPerSecond?: number;
  promptTokens: number;
  reusedTokens: number;
}

function samplerChain(temperature: number): Sampler[] {
  if (temperature === 0) return [{ type: "greedy" }];
  return [
    // Small models fall into loops, and this lets them out while leaving short quotations alone.
    { type: "dry", multiplier: 0.8, allowedLength: 6, lastN: 1024 },
    { type: "top-k", k: 40 },
    { type: "top-p", p: 0.9 },
    { type: "temperature", value: temperature },
    { type: "dist" },
  ];
}

export class Conversation {
  readonly #model: Model;
  #context?: Context;
  #messages: ChatMessage[] = [];
  /** The tokens in the context's memory. */
  #held: number[] = [];

  constructor(model: Model) {
    this.#model = model;
  }

  clear(): void {
    this.#messages = [];
  }

  /** Streams the answer. One that is cut short stays in the conversation; one that never began leaves no trace. */
  async *reply(question: string, temperature: number, signal: AbortSignal): AsyncGenerator<ReplyUpdate> {
    const model = this.#model;
    const context = (this.#context ??= await model.createContext());
    const messages = [...this.#messages, { role: "user", content: question }];
    const prompt = await model.tokenizeChat(messages);
    if (prompt.length > context.contextSize) {
      throw new Error(
        `The context is full: with this message the chat has ${prompt.length} tokens, and ${context.contextSize} ` +
          `fit. Shorten the message, or start a new chat.`,
      );
    }

    // The prompt's last token is always decoded, since the first token of the answer is its output.
    const reusedTokens = commonPrefixLength(prompt.slice(0, -1), this.#held);
    this.#held.length = reusedTokens;
    await context.memory.remove(0, reusedTokens);
    await context.setSampler(0, samplerChain(temperature));
    let token = await this.#next(context, prompt.slice(reusedTokens), signal);

    const answer = { role: "assistant", content: "" };
    this.#messages = [...messages, answer];
    const decoder = new TextDecoder();
    const elapsed = stopwatch();
    for (let tokens = 0; ; tokens++) {
      const ended = model.info.endTokens.includes(token);
      const text = ended ? decoder.decode() : decoder.decode(model.tokenBytes(token), { stream: true });
      answer.content += text;
      const tokensPerSecond = tokens > 0 ? tokens / elapsed() : undefined;
      yield { text, tokens: tokens + 1, tokensPerSecond, promptTokens: prompt.length, reusedTokens };
      if (ended) return;
      if (this.#held.length === context.contextSize) {
        throw new Error(`The context is full: it holds ${context.contextSize} tokens. Start a new chat to go on.`);
      }
      token = await this.#next(context, [token], signal);
    }
  }

  async #next(context: Context, tokens: number[], signal: AbortSignal): Promise<number> {
    const outputs = await context.decode(Batch.from(tokens), { signal });
    this.#held.push(...tokens);
    return outputs.getSampledTokenIth(-1);
  }
}
