#!/usr/bin/env bash
# Compiles a checkout of whisper.cpp to wasm, for bench/speech.mjs. It needs CMake, and Emscripten 4 with the Binaryen that
# belongs to it.
set -euo pipefail
source=$(realpath "${1:?usage: $0 WHISPER_CPP_FOLDER}")
cd "$(dirname "$0")"

# Emscripten calls its processor x86 unless it is told otherwise, and ggml then leaves its kernels for wasm out.
flags="-O3 -msimd128 -pthread"
emcmake cmake -S "$source" -B built/cmake -DCMAKE_BUILD_TYPE=Release -DEMSCRIPTEN_SYSTEM_PROCESSOR=wasm \
  -DCMAKE_{C,CXX}_FLAGS="$flags" -DWHISPER_BUILD_{EXAMPLES,TESTS}=OFF
cmake --build built/cmake --target whisper --parallel 2
# shellcheck disable=SC2086
em++ $flags peer.cpp -I"$source"/{include,ggml/include} built/cmake/{src/libwhisper,ggml/src/libggml{,-cpu,-base}}.a --bind \
  -sEXPORT_ES6 -sPTHREAD_POOL_SIZE=navigator.hardwareConcurrency -sINITIAL_MEMORY=1500MB -sSTACK_SIZE=5MB -o built/peer.mjs
