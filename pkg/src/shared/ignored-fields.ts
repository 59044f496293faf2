// The fields of OpenAI's and llama.cpp's references that Weft does not read: those that it may pass over, and those
// that it must refuse.

/** Labels for a provider's records, and hints on caching or speed. None of them changes a reply. */
export const HINTS: ReadonlySet<string> = new Set([
  ...["model", "user", "metadata", "safety_identifier", "service_tier", "prediction"],
  ...["prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"],
  // This limits only OpenAI's own tools.
  "max_tool_calls",
  ...["id_slot", "n_cache_reuse", "backend_sampling", "sse_ping_interval"],
  ...["speculative.n_max", "speculative.n_min", "speculative.p_min"],
  // These only tune what is off: shifting a full context, mirostat and adaptive-p.
  ...["n_keep", "n_discard", "mirostat_tau", "mirostat_eta", "adaptive_decay"],
]);

const OPTION = "pass it in the second argument";
const STATEFUL = "a sampler here keeps no state between tokens; use min_p or dynatemp_range";
const STATELESS = "nothing is kept, so send the whole conversation as input";
const UNTIMED = "set max_tokens, or reasoning_effort to none";
const LAZY = "pass tools, which Weft constrains by itself, or a grammar for the whole reply";

/** What Weft cannot do: each field's way out, and then the values that ask for nothing. Clients send those unprompted. */
export const UNSUPPORTED: ReadonlyMap<string, [wayOut: string, ...neutral: unknown[]]> = new Map([
  ["signal", [OPTION]],
  ["onProgress", [OPTION]],
  ["store", ["nothing is kept, so save the reply yourself", false]],
  ["previous_response_id", [STATELESS]],
  ["conversation", [STATELESS]],
  ["prompt", ["a chat takes messages, and a response takes instructions and input"]],
  ["background", ["a reply is made while you wait, or stream it", false]],
  ["context_management", ['set truncation to "auto"', []]],
  ["modalities", ["replies are text", ["text"], []]],
  ["audio", ["replies are text"]],
  ["moderation", ["check the texts yourself"]],
  ["web_search_options", ["offer the model a search function in tools"]],
  ["verbosity", ["ask for the length in a system message", "medium"]],
  ["include_obfuscation", ["chunks are never padded", false]],
  ["suffix", ["give it to completions.create", ""]],
  ["mirostat", [STATEFUL, 0]],
  ["adaptive_target", [STATEFUL, -1]],
  ["n_indent", ["use stop strings", 0]],
  ["t_max_predict_ms", ["stream the reply, and stop it with a signal", 0, -1]],
  ["reasoning_control", [UNTIMED, false]],
  ["thinking_budget_tokens", [UNTIMED, -1]],
  ["reasoning_budget_tokens", [UNTIMED, -1]],
  ["generation_prompt", ["Weft takes it from the template; to start a reply, use continue_final_message", ""]],
  ["parse_tool_calls", ["for the raw text, send the prompt of /apply-template to /completion", true]],
  ["grammar_lazy", [LAZY, false]],
  ["grammar_triggers", [LAZY, []]],
  ["preserved_tokens", [LAZY, []]],
]);
