"""Answers a JSON list of questions on standard input with a list of rows each. record/insides.mjs asks them."""

import json
import sys

import torch
from peft import PeftModel
from transformers import AutoModel, AutoModelForCausalLM
from transformers.utils import logging

logging.set_verbosity_error()
logging.disable_progress_bar()


def insides(model, ids, positions, is_decoder):
    """`hidden_states` has the last layer's only after the final norm, so hooks take them."""
    count, states = model.config.num_hidden_layers, []
    layers = next(one for one in model.modules() if isinstance(one, torch.nn.ModuleList) and len(one) == count)
    for layer in layers:
        layer.register_forward_hook(lambda _, __, out: states.append((out[0] if isinstance(out, tuple) else out)[0].clone()))
    attentions = [one[0] for one in model(ids, output_attentions=True).attentions if one is not None]
    rows = []
    for position in positions:
        rows += [state[position] for state in states]
        rows += [heads[:, position, : position + 1 if is_decoder else None].flatten() for heads in attentions]
    return [row.tolist() for row in rows]


def adapted(model, adapter, ids, positions, is_decoder):
    model = PeftModel.from_pretrained(model, adapter).eval()
    loaded = [weight.any() for name, weight in model.named_parameters() if ".lora_B." in name]
    assert loaded and all(loaded), f"PEFT has not found all of its tensors in {adapter}"
    result = model(ids)
    return (result.logits if is_decoder else result.last_hidden_state)[0, positions].tolist()


def answer(source, is_decoder, tokens, positions, adapter=None):
    kind = AutoModelForCausalLM if is_decoder else AutoModel
    model, ids = kind.from_pretrained(source, dtype=torch.float32, attn_implementation="eager").eval(), torch.tensor([tokens])
    return adapted(model, adapter, ids, positions, is_decoder) if adapter else insides(model, ids, positions, is_decoder)


with torch.no_grad():
    json.dump([answer(**question) for question in json.load(sys.stdin)], sys.stdout)
