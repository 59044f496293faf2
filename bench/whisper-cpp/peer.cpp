// whisper.cpp as bench/page/speech.mjs calls it. All but the language and the threads is as it comes, with greedy decoding.

#include <emscripten/bind.h>
#include <string>
#include "whisper.h"

static whisper_context *context;

static void load(std::string file) {
  whisper_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
  context = whisper_init_from_buffer_with_params(file.data(), file.size(), whisper_context_default_params());
}

// The bytes are floats at 16 kHz.
static std::string transcribe(std::string bytes, int threads) {
  whisper_full_params params = whisper_full_default_params(WHISPER_SAMPLING_GREEDY);
  params.language = "en";
  params.n_threads = threads;
  params.print_progress = false;
  whisper_full(context, params, reinterpret_cast<const float *>(bytes.data()), bytes.size() / sizeof(float));
  std::string text;
  for (int segment = 0; segment < whisper_full_n_segments(context); segment++) {
    text += whisper_full_get_segment_text(context, segment);
  }
  return text;
}

EMSCRIPTEN_BINDINGS(peer) {
  emscripten::function("load", &load);
  emscripten::function("transcribe", &transcribe);
}
