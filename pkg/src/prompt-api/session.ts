// A session's work, in terms of chat requests: it appends, and it replies with the help of tools.

import type { Model } from "../model/model.js";
import type { ChatCompletionRequest, ToolCall } from "../openai/types.js";
import { unlessAborted } from "../shared/job.js";
import type { ChatMessage } from "../shared/types.js";
import { isWeftError, quotaExceeded } from "./errors.js";
import { History, wantsUser } from "./history.js";
import { type CoreOptions, samplingOf } from "./options.js";
import type { Prompt } from "./prompt.js";

/** What a call brings beside its prompt. */
export interface Call {
  signal: AbortSignal;
  onOverflow(): void;
  onText(text: string): void;
}

/** A reply that has come so far. */
interface Reply {
  content: string;
  calls: ToolCall[];
}

export class Session {
  readonly sampling: ReturnType<typeof samplingOf>;

  constructor(
    readonly model: Model,
    readonly options: CoreOptions,
    public history = new History(
      model,
      options.tools.size > 0 ? Array.from(options.tools.values(), (tool) => tool.declaration) : undefined,
    ),
  ) {
    this.sampling = samplingOf(options, model.info);
  }

  clone(): Session {
    return new Session(this.model, this.options, this.history.clone());
  }

  append(prompt: Prompt, call: Call, isInitial = false): Promise<void> {
    return this.#allOrNothing((copy) => copy.#append(prompt, call, isInitial));
  }

  prompt(prompt: Prompt, call: Call): Promise<void> {
    return this.#allOrNothing((copy) => copy.#prompt(prompt, call));
  }

  /** A call that fails may have removed turns to make room, so it works on a copy. */
  async #allOrNothing(work: (copy: Session) => Promise<void>): Promise<void> {
    const copy = this.clone();
    await work(copy);
    this.history = copy.history;
  }

  /** Evaluates the messages now, so that a later prompt finds them in the KV cache. */
  async #append({ messages }: Prompt, call: Call, isInitial: boolean): Promise<void> {
    this.#checkOrder(messages);
    if (await this.history.makeRoom(messages, "none", 0, call.signal)) call.onOverflow();
    const request = { ...this.#request(messages), add_generation_prompt: false, max_tokens: 0 };
    await this.model.chat.completions.create(request, { signal: call.signal }).catch((error: unknown) => {
      // A chat wants room for one more token, which the next prompt will make.
      if (!isWeftError(error, "context-full") && !wantsUser(request.messages, error)) throw error;
    });
    await this.history.add(messages, call.signal, isInitial);
  }

  async #prompt(prompt: Prompt, call: Call): Promise<void> {
    const { messages, hasPrefix, constraint } = prompt;
    this.#checkOrder(messages);
    const turn = [...messages];
    let prefix = hasPrefix ? (turn.pop()!.content as string) : "";
    for (;;) {
      const { content, calls } = await this.#reply(turn, prefix, prompt, call);
      turn.push({ role: "assistant", content, ...(calls.length > 0 && { tool_calls: calls }) });
      if (calls.length === 0) {
        if (constraint?.regExp?.test(content) !== false) return this.history.add(turn, call.signal);
        throw new DOMException(`the reply does not match ${String(constraint.regExp)}`, "SyntaxError");
      }
      turn.push(...(await unlessAborted(Promise.all(calls.map((one) => this.#execute(one))), call.signal)));
      prefix = "";
    }
  }

  #checkOrder([{ role }]: ChatMessage[]): void {
    if (role === "system" && this.history.usage > 0) throw new TypeError("a system message must come first");
  }

  #request(turn: ChatMessage[]): ChatCompletionRequest {
    const { messages, tools } = this.history;
    return { messages: [...messages, ...turn], tools, reasoning_effort: "none", ...this.sampling };
  }

  async #execute({ id, function: { name, arguments: input } }: ToolCall): Promise<ChatMessage> {
    const result = await this.options.tools.get(name)!.execute(JSON.parse(input) as object);
    // The specification would make "[object Object]" of anything but a string.
    return {
      role: "tool",
      tool_call_id: id,
      content: typeof result === "string" ? result : JSON.stringify(result ?? null),
    };
  }

  /** A reply that reaches the end of the context window goes on once older turns have made room. */
  async #reply(turn: ChatMessage[], prefix: string, { constraint, effort }: Prompt, call: Call): Promise<Reply> {
    const { history } = this;
    const reply: Reply = { content: prefix, calls: [] };
    for (;;) {
      const continues = reply.content !== "";
      const messages = continues ? [...turn, { role: "assistant", content: reply.content }] : turn;
      if (await history.makeRoom(messages, continues ? "continue" : "new-turn", 1, call.signal)) call.onOverflow();
      const request: ChatCompletionRequest = {
        ...this.#request(messages),
        max_tokens: -1,
        ...(!continues && { reasoning_effort: effort ?? this.options.effort }),
        continue_final_message: continues,
        response_format: constraint?.format,
        ...(continues && constraint && history.tools && { tool_choice: "none" }),
      };
      if (await this.#generate(request, reply, call)) return reply;
      if (!(await history.halve(call.signal))) throw quotaExceeded("the reply", history.window + 1, history.window);
      call.onOverflow();
    }
  }

  /** Adds to the reply, and returns whether that has come to its end. */
  async #generate(request: ChatCompletionRequest, reply: Reply, call: Call): Promise<boolean> {
    const calls: ToolCall[] = [];
    let [held, isWhole] = ["", false];
    const write = (text: string) => {
      reply.content += text;
      if (text) call.onText(text);
    };
    try {
      const chunks = await this.model.chat.completions.create({ ...request, stream: true }, { signal: call.signal });
      for await (const { choices } of chunks) {
        const [{ delta, finish_reason }] = choices;
        for (const { index, id, function: part } of delta.tool_calls ?? []) {
          calls[index] ??= { id: id!, type: "function", function: { name: part.name!, arguments: "" } };
          calls[index].function.arguments += part.arguments;
        }
        // A reply that is cut within a character ends with U+FFFD, which must not stay if it goes on.
        const text = held + (delta.content ?? "");
        held = text.endsWith("\uFFFD") ? "\uFFFD" : "";
        write(text.slice(0, text.length - held.length));
        isWhole = finish_reason !== "length";
      }
    } catch (error) {
      // Where Weft describes the tools itself, a prompt is longer than it was counted.
      if (isWeftError(error, "context-full")) return false;
      throw error;
    }
    if (isWhole) write(held);
    reply.calls = calls;
    return isWhole;
  }
}
