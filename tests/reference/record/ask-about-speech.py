"""Asks a Whisper checkpoint about some sounds, in F32, and prints its answers as JSON.

Standard input has {"model", "sounds"}, where a sound is a file of floats at 16 kHz. With "tokens", an answer is the publisher's
spectrogram and what the decoder gives for those tokens. With "prompt", it is the greedy texts and the times of their words.
"""

import json
import sys

import numpy
import torch
import whisper
from transformers import WhisperForConditionalGeneration, WhisperProcessor, pipeline

job = json.load(sys.stdin)
model, report = WhisperForConditionalGeneration.from_pretrained(
    job["model"], dtype=torch.float32, attn_implementation="eager", output_loading_info=True
)
assert not report["missing_keys"] and not report["unexpected_keys"], report


def read(samples):
    spectrogram = whisper.log_mel_spectrogram(whisper.pad_or_trim(samples), model.config.num_mel_bins)
    outputs = model(spectrogram[None], decoder_input_ids=torch.tensor([job["tokens"]]), output_attentions=True)
    return {
        "frames": spectrogram.T[job["frames"]].tolist(),
        "logits": outputs.logits[0, job["rows"]].tolist(),
        "attention": outputs.cross_attentions[0][0, :, -1].log().tolist(),
    }


def transcribe(samples):
    processor = WhisperProcessor.from_pretrained(job["model"])
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    options = {
        "plain": {},
        "timed": {"return_timestamps": True},
        "prompted": {"prompt_ids": processor.get_prompt_ids(job["prompt"], return_tensors="pt")},
    }
    answer = {name: " ".join(map(str, model.generate(features, **more)[0].tolist())) for name, more in options.items()}
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    recognise = pipeline("automatic-speech-recognition", model=model, **parts)
    words = recognise(samples, return_timestamps="word", generate_kwargs={"num_beams": 1})["chunks"]
    return {**answer, "words": "|".join("{} {} {}".format(word["text"], *word["timestamp"]) for word in words)}


with torch.no_grad():
    answer = read if "tokens" in job else transcribe
    print(json.dumps([answer(numpy.fromfile(path, numpy.float32)) for path in job["sounds"]]))
