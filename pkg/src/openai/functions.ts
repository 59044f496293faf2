// OpenAI's older form of tools: `functions`, `function_call` and the role "function".

import * as check from "../shared/check.js";
import type { Fields } from "../shared/fields.js";
import type { AnyMessage, AnyTool } from "../shared/types.js";
import type { ChatCompletionRequest } from "./types.js";

export interface ToolFields {
  tools: readonly AnyTool[] | undefined;
  choice: ChatCompletionRequest["tool_choice"];
  isParallel: boolean;
  /** Whether the request has `functions`, so that its reply must have a `function_call`. */
  isOlderForm: boolean;
}

export function readTools(fields: Fields<ChatCompletionRequest>): ToolFields {
  const [tools, choice] = [fields.take("tools"), fields.take("tool_choice")];
  const [functions, call] = [fields.take("functions"), fields.take("function_call")];
  const isParallel = fields.flag("parallel_tool_calls", true);
  for (const [name, list] of Object.entries({ tools, functions })) {
    if (list !== undefined && !Array.isArray(list)) check.refuse(name, "an array", list);
  }
  if (!functions?.length && !call) return { tools, choice, isParallel, isOlderForm: false };
  if (tools?.length || choice) {
    check.refuseField(functions ? "functions" : "function_call", "cannot go with tools or tool_choice; use only those");
  }
  return {
    tools: functions?.map((one) => ({ type: "function", function: one })),
    choice: typeof call === "object" ? { type: "function", function: call } : call,
    isParallel: false,
    isOlderForm: true,
  };
}

/** Rewrites the history's calls and results in the newer form. Anything odd is left for the later checks. */
export function withToolCalls(messages: readonly AnyMessage[]): readonly AnyMessage[] {
  if (!Array.isArray(messages)) return messages;
  let id: string | undefined;
  return Array.from(messages, (message: AnyMessage & { function_call?: object | null }, index) => {
    if (message?.role === "function") return { ...message, role: "tool", tool_call_id: id };
    if (!message?.function_call) return message;
    const { function_call, ...rest } = message;
    id = `call_${index}`;
    return { ...rest, tool_calls: [{ id, type: "function", function: function_call }] } as AnyMessage;
  });
}
