//! What published templates write for a reply is allowed by the grammar and read back by the parser.

use crate::support::replies::{Reply, check_reply};
use crate::support::{self, Vocabulary, tokenize_chat};
use serde_json::{Value as Json, json};
use weft_chat::{ChatTemplates, ReplyFormat};
use weft_core::error::Result;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/templates");
const MARKERS: &str =
    "<think> </think> <|channel> <channel|> <tool_call> </tool_call> <|tool_call> <tool_call|> <|\"|>";

/// Each template, with what ends its turn, whether it writes several calls and text beside them, and whether it writes
/// reasoning.
const WRITING_CALLS: [(&str, &str, bool, bool); 6] = [
    ("Qwen-Qwen2.5-7B-Instruct", "<|im_end|>", true, false),
    ("Qwen-Qwen3-0.6B", "<|im_end|>", true, true),
    ("Qwen3.5-4B", "<|im_end|>", true, true),
    ("ibm-granite-granite-4.0", "<|end_of_text|>", true, false),
    ("meta-llama-Llama-3.2-3B-Instruct", "<|eot_id|>", false, false),
    ("google-gemma-4-31B-it", "<|tool_response>", true, true),
];

fn template(name: &str) -> ChatTemplates {
    ChatTemplates { default: Some(std::fs::read_to_string(format!("{FOLDER}/{name}.jinja")).unwrap()), tool_use: None }
}

fn request(choice: &str) -> Json {
    let stop = json!({ "type": "object", "properties": { "at": { "type": "string" }, "far": { "type": "boolean" } } });
    let properties = json!({
        "text": { "type": "string" },
        "digits": { "type": "string" },
        "days": { "type": ["integer", "null"] },
        "margin": { "type": "number" },
        "exact": { "type": "boolean" },
        "stops": { "type": "array", "items": stop },
    });
    let tools = [("plan", json!({ "type": "object", "properties": properties })), ("now", Json::Null)].map(
        |(name, parameters)| json!({ "type": "function", "function": { "name": name, "parameters": parameters } }),
    );
    let messages = [json!({ "role": "user", "content": "Go" })];
    json!({ "messages": messages, "tools": tools, "tool_choice": choice, "variables": { "enable_thinking": true } })
}

fn prepare(tokenizer: &Vocabulary, name: &str, request: &Json) -> Result<(Vec<u32>, ReplyFormat)> {
    let (chat, options) = (serde_json::from_value(request.clone()), serde_json::from_value(request.clone()));
    tokenizer.prepare(&template(name), &chat.unwrap(), &options.unwrap())
}

#[test]
fn replies_are_read_as_their_templates_write_them() {
    let plan = json!({
        "text": " \"日本\" <a>\\ {b: [c]},\n😀\n",
        "digits": "12",
        "days": null,
        "margin": -1.5e-7,
        "exact": true,
        "stops": [{ "at": "it's", "far": false }, {}],
    });
    for tokenizer in [support::vocabulary(&Vec::from_iter(MARKERS.split(' '))), support::vocabulary(&[])] {
        let has_tokens = support::encode(&tokenizer, "<think>").len() == 1;
        for (name, end, is_parallel, reasons) in WRITING_CALLS {
            // Unless the prompt opens it, reasoning before a forced call needs a token for its marker.
            for choice in ["auto", "required"].into_iter().filter(|&choice| choice == "auto" || has_tokens || !reasons)
            {
                let mut request = request(choice);
                let (prompt, format) = prepare(&tokenizer, name, &request).unwrap();

                let calls = [("plan".into(), plan.clone()), ("now".into(), json!({}))];
                // Gemma's template puts the text after the calls, though its models have ended their turn by then.
                let has_text = is_parallel && choice == "auto" && !name.contains("gemma");
                let reply = Reply {
                    reasoning: if reasons { "First <this>,\nthen that." } else { "" }.into(),
                    content: if has_text { "One moment." } else { "" }.into(),
                    calls: calls[..1 + usize::from(is_parallel)].into(),
                };
                let calls = reply.calls.iter().map(|(name, arguments)| {
                    json!({ "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
                });
                request["messages"].as_array_mut().unwrap().push(json!({
                    "role": "assistant",
                    "content": reply.content,
                    "reasoning_content": reply.reasoning,
                    "tool_calls": Vec::from_iter(calls),
                }));
                request["ending"] = "none".into();
                let whole = tokenize_chat(&tokenizer, &template(name), &serde_json::from_value(request).unwrap());
                let [prompt, whole] = [prompt, whole.unwrap()].map(|tokens| tokenizer.decode(&tokens, true).unwrap());
                let written = whole.strip_prefix(&prompt).and_then(|turn| turn.trim_end().strip_suffix(end));
                check_reply(&tokenizer, &format, written.unwrap_or_else(|| panic!("{name}: {whole}")), &reply);
            }
        }
    }
}

/// These templates close their reasoning, or end a turn, in ways of their own. So their calls are cut out by the markers.
#[test]
fn calls_are_read_as_the_other_families_write_them() {
    let plan =
        json!({ "text": " \"日本\" <a> & {b: [c]},\n😀", "days": null, "exact": true, "stops": [{ "at": "it's" }] });
    let reply = Reply { calls: vec![("plan".into(), plan.clone()), ("now".into(), json!({}))], ..Reply::default() };
    let tokenizer = support::vocabulary(&[]);
    for (name, opener, closer) in [
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[TOOL_CALLS]plan", "{}"),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
        ("openbmb-MiniCPM5-1B", "<function name=\"plan", "</function>"),
        ("../newer-templates/lfm2_2_5", "<|tool_call_start|>", "<|tool_call_end|>"),
    ] {
        let mut request = request("auto");
        request["variables"]["enable_thinking"] = false.into();
        let (_, format) = prepare(&tokenizer, name, &request).unwrap();
        let calls = reply.calls.iter().map(|(name, arguments)| {
            json!({ "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
        });
        let turn = json!({ "role": "assistant", "content": null, "tool_calls": Vec::from_iter(calls) });
        request["messages"].as_array_mut().unwrap().push(turn);
        request["ending"] = "none".into();
        let whole = tokenize_chat(&tokenizer, &template(name), &serde_json::from_value(request).unwrap()).unwrap();
        let whole = tokenizer.decode(&whole, true).unwrap();
        let written =
            whole.rfind(opener).zip(whole.rfind(closer)).map(|(start, end)| &whole[start..end + closer.len()]);
        check_reply(&tokenizer, &format, written.unwrap_or_else(|| panic!("{name}: {whole}")), &reply);
    }
}

/// These templates write no calls, or add an id that the model does not. The calls are as in the models' cards.
#[test]
fn each_other_template_has_its_family_s_format_or_the_plain_one() {
    const JSON: &str = r#"{"name": "plan", "arguments": {"text": "a", "exact": true}}"#;
    let plain = format!("<tool_call>\n{JSON}\n</tool_call>");
    let python = r#"<|tool_call_start|>[plan(text="a", exact=True)]<|tool_call_end|>"#;
    let tokenizer = support::vocabulary(&[]);
    let reply = Reply { calls: vec![("plan".into(), json!({ "text": "a", "exact": true }))], ..Reply::default() };
    for (name, text) in [
        ("LFM2-8B-A1B", python),
        ("LFM2.5-Instruct", python),
        ("ibm-granite-granite-3.3-2B-Instruct", &format!("<|tool_call|>[{JSON}]")),
        ("mistralai-Mistral-Nemo-Instruct-2407", &format!("[TOOL_CALLS][{JSON}]")),
        ("HuggingFaceTB-SmolLM3-3B", &plain),
        ("google-gemma-2-2b-it", &plain),
        ("microsoft-Phi-3.5-mini-instruct", &plain),
    ] {
        check_reply(&tokenizer, &prepare(&tokenizer, name, &request("required")).unwrap().1, text, &reply);
    }
}
