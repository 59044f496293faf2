#!/usr/bin/env bash
# ./build.sh         builds the package into pkg/dist
# ./build.sh quick   the same in seconds, for trying a change: only SIMD128, and less optimised
# ./build.sh serve   builds, and serves the pages
# ./build.sh test    builds, lints and tests
# ./build.sh bench   builds, and compares Weft's speed with its peers' on the GGUF files that follow
# Each installs what it lacks.
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")"
source scripts/tools.sh

# Runs a cargo command for wasm. Shared memory needs a standard library with atomics, so that is built too.
cargo_wasm() {
  local command=$1 build=$2 features=+simd128,+atomics,+bulk-memory profile=release flag flags=()
  local folder=${CARGO_TARGET_DIR:-}/$build
  shift 2
  [ "$build" = relaxed ] && features+=,+relaxed-simd
  [ "$build" = quick ] && profile=quick folder=target/quick
  for flag in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}; do
    flags+=("-Clink-arg=$flag")
  done
  # Loop strength reduction hides constant offsets from wasm's loads, which costs an addition for each.
  flags+=("-Ctarget-feature=$features" -Cllvm-args=-disable-lsr "--remap-path-prefix=$HOME=~")
  RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    cargo "$command" --locked --profile "$profile" --target wasm32-unknown-unknown -Zbuild-std=std,panic_abort \
    --target-dir "$folder" "$@"
}

write_bindings() {
  wasm-bindgen --target web --omit-default-module-path --out-dir "$2" "$1"
}

build_wasm() {
  local folder=$CARGO_TARGET_DIR/$1
  local compiled=$folder/wasm32-unknown-unknown/release/weft.wasm
  cargo_wasm build "$1"
  [ "$folder/optimised.wasm" -nt "$compiled" ] && return
  write_bindings "$compiled" "$folder/bindings"
  # Kernels stay functions of their own: the engine allocates registers and tiers up function by function.
  wasm-opt -O2 --one-caller-inline-max-function-size=30 ${WEFT_SYMBOLS:+--debuginfo} "$folder/bindings/weft_bg.wasm" -o "$folder/optimised.wasm"
}

need_build_tools() {
  need_rust
  need_wasm_bindgen
  need_node_modules .
}

build() {
  need_build_tools
  share_compiled_crates
  build_wasm simd128 &
  build_wasm relaxed
  wait $!
  # The worker holds one copy of the bindings for both builds. Only their comments may differ.
  diff --ignore-matching-lines='^ *//' "$CARGO_TARGET_DIR"/{simd128,relaxed}/bindings/weft.js
  package "$CARGO_TARGET_DIR"/simd128/bindings "$CARGO_TARGET_DIR"/{simd128,relaxed}/optimised.wasm
}

build_quickly() {
  need_build_tools
  local bindings=target/quick/bindings compiled=target/quick/wasm32-unknown-unknown/quick/weft.wasm
  cargo_wasm build quick
  [ $bindings/weft_bg.wasm -nt $compiled ] || write_bindings $compiled $bindings
  package $bindings $bindings/weft_bg.wasm $bindings/weft_bg.wasm
}

# Takes the bindings' folder, the SIMD128 module and the relaxed one.
package() {
  rm -rf pkg/bindings pkg/dist
  mkdir pkg/bindings pkg/dist
  cp "$1"/weft.{js,d.ts} pkg/bindings
  cp "$2" pkg/dist/weft-simd128.wasm
  cp "$3" pkg/dist/weft-relaxed.wasm

  local bundle=(esbuild --bundle --format=esm --target=es2022 --log-level=warning --outdir=pkg/dist)
  "${bundle[@]}" browser=pkg/src/browser.ts worker=pkg/src/worker/browser.ts
  "${bundle[@]}" --platform=node node=pkg/src/node.ts node-worker=pkg/src/worker/node.ts
  tsc
}

# The GPU's operations against the reference. It reuses all that one build has compiled, and only adds the cases.
build_gpu_tests() {
  cargo_wasm build simd128 --example gpu_conformance
  write_bindings "$CARGO_TARGET_DIR"/simd128/wasm32-unknown-unknown/release/examples/gpu_conformance.wasm target/gpu-conformance
}

lint() {
  cargo fmt --check
  cargo clippy --locked --all-targets -- -D warnings
  cargo_wasm clippy relaxed --lib --example gpu_conformance -- -D warnings
  prettier --check --log-level warn .
  tsc --project www
  tsc --project www/offline
  eslint --max-warnings 0
}

build_pages() {
  node www/build.mjs
}

case ${1:-build} in
  build)
    build
    ;;
  quick)
    build_quickly
    ;;
  serve)
    build
    build_pages
    exec node scripts/serve.mjs
    ;;
  test)
    build
    build_pages
    build_gpu_tests
    need_chromium
    lint
    cargo test --locked
    node --import ./tests/support/private-cache.mjs --test --test-concurrency=2 --test-reporter=spec \
      tests/{api,chat,engine,evaluation,loading,models,pages,webgpu}/*.test.mjs
    ;;
  bench)
    build
    need_chromium
    need_node_modules bench
    run=$PWD/bench/run.mjs
    cd "$caller"
    exec node "$run" "${@:2}"
    ;;
  *)
    echo "usage: $0 [quick | serve | test | bench FILE.gguf...]" >&2
    exit 2
    ;;
esac
