"""Answers a JSON list of questions on standard input with a list of rows each. record/checkpoints.mjs asks them."""

import json
import os
import re
import sys

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    pipeline,
)
from transformers.utils import logging

logging.set_verbosity_error()
logging.disable_progress_bar()


def load(kind, source):
    model, report = kind.from_pretrained(source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True)
    missing = [name for name in report["missing_keys"] if not re.search("vision_tower|multi_modal|^pooler", name)]
    assert not missing, f"{source} lacks {missing}"
    return model.eval()


def encode(source, *texts, has_types=True):
    file = os.path.isdir(source) and os.path.join(source, "tokenizer.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=file) if file else AutoTokenizer.from_pretrained(source)
    return tokenizer(*texts, return_tensors="pt", return_token_type_ids=has_types and len(texts) > 1)


def logits(source, tokens, positions):
    return load(AutoModelForCausalLM, source)(torch.tensor([tokens])).logits[0, positions].tolist()


def mixed_logits(source, inputs, positions):
    """Each input is a token or a vector. Gemma 4 reads its per-layer table at the padding for one, as for a picture."""
    model = load(AutoModelForCausalLM, source)
    ids = torch.tensor([[0 if isinstance(one, list) else one for one in inputs]])
    rows = model.get_input_embeddings()(ids)
    for index, one in enumerate(inputs):
        if isinstance(one, list):
            rows[0, index] = torch.tensor(one)
    has_table = getattr(model.config, "hidden_size_per_layer_input", 0)
    extra = {"per_layer_inputs": model.model.get_per_layer_inputs(ids, None)} if has_table else {}
    return model(inputs_embeds=rows, **extra).logits[0, positions].tolist()


def hidden_states(source, text, stride):
    return load(AutoModel, source)(**encode(source, text)).last_hidden_state[0, ::stride].tolist()


def embeddings(source, texts, pooling):
    model = load(AutoModel, source)
    pool = {"mean": lambda rows: rows.mean(0), "first": lambda rows: rows[0], "last": lambda rows: rows[-1]}[pooling]
    return [pool(model(**encode(source, text)).last_hidden_state[0]).tolist() for text in texts]


def scores(source, query, texts):
    model = load(AutoModelForSequenceClassification, source)
    return [model(**encode(source, query, text)).logits[0].tolist() for text in texts]


def label_logits(source, inputs):
    """Each input is a text or a pair."""
    model = load(AutoModelForSequenceClassification, source)
    has_types = getattr(model.config, "type_vocab_size", 0) > 1
    encoded = [encode(source, *([one] if isinstance(one, str) else one), has_types=has_types) for one in inputs]
    return [model(**one).logits[0].tolist() for one in encoded]


def token_logits(source, text):
    return load(AutoModelForTokenClassification, source)(**encode(source, text)).logits[0].tolist()


def entities(source, texts):
    """A row for each: the number of its text, its type as the number of its B- label, its code points, and its score."""
    find = pipeline("token-classification", source, aggregation_strategy="first")
    ids = find.model.config.label2id
    return [
        [index, ids[f"B-{one['entity_group']}"], one["start"], one["end"], float(one["score"])]
        for index, text in enumerate(texts)
        for one in find(text)
    ]


def sentence_embeddings(source, texts, request):
    options = {"prompt_name": request.get("prompt_name"), "normalize_embeddings": request.get("normalize", False)}
    return SentenceTransformer(source).encode(texts, **options).tolist()


def cross_scores(source, query, texts):
    return CrossEncoder(source).predict([(query, text) for text in texts])[:, None].tolist()


with torch.no_grad():
    json.dump([globals()[question.pop("ask")](**question) for question in json.load(sys.stdin)], sys.stdout)
