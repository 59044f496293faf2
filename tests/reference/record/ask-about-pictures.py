"""Asks a checkpoint that sees about some chats, in F32, and prints its answers as JSON.

Standard input has {"model", "chats", "newTokens"}. A chat's pictures are {"type": "image", "path", "detail"}. Each answer has
the prompt's ids with -1 for each vector, the greedy tokens, and a file with the logits of all those positions.
"""

import json
import sys
import tempfile

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.image_utils import load_image

# What the detail "low" is in each publisher's terms.
LOW = {
    "idefics3": {"do_image_splitting": False},
    "smolvlm": {"do_image_splitting": False},
    "lfm2_vl": {"do_image_splitting": False},
    "gemma3": {},
    "gemma4": {"max_soft_tokens": 70},
    "qwen3_vl": {"size": {"shortest_edge": 65536, "longest_edge": 65536}},
    "qwen3_5": {"size": {"shortest_edge": 65536, "longest_edge": 65536}},
}

job = json.load(sys.stdin)
processor = AutoProcessor.from_pretrained(job["model"])
model, report = AutoModelForImageTextToText.from_pretrained(job["model"], dtype=torch.float32, output_loading_info=True)
assert not report["missing_keys"] and not report["unexpected_keys"], report


@torch.no_grad()
def answer(messages):
    pictures = [part for message in messages for part in message["content"] if "path" in part]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    options = LOW[model.config.model_type] if pictures[0]["detail"] == "low" else {}
    images = [[load_image(part["path"]) for part in pictures]]
    inputs = processor(text=[text], images=images, add_special_tokens=False, return_tensors="pt", **options)
    ids = inputs["input_ids"][0].tolist()
    if job.get("newTokens"):
        reply = model.generate(
            **inputs, do_sample=False, max_new_tokens=job["newTokens"], output_logits=True, return_dict_in_generate=True
        )
        tokens, logits = reply.sequences[0, len(ids) :].tolist(), torch.cat(reply.logits)
    else:
        tokens, logits = [], model(**inputs).logits[0]
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(logits.numpy().tobytes())
    return {"ids": [-1 if id == model.config.image_token_id else id for id in ids], "tokens": tokens, "logits": file.name}


print(json.dumps([answer(messages) for messages in job["chats"]]))
