#!/usr/bin/env bash
# ./build.sh         builds the package into pkg/dist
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
  local command=$1 build=$2 features=+simd128,+atomics,+bulk-memory flag flags=()
  shift 2
  [ "$build" = relaxed ] && features+=,+relaxed-simd
  for flag in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}; do
    flags+=("-Clink-arg=$flag")
  done
  # Loop strength reduction hides constant offsets from wasm's loads, which costs an addition for each.
  flags+=("-Ctarget-feature=$features" -Cllvm-args=-disable-lsr "--remap-path-prefix=$HOME=~")
  RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    cargo "$command" --locked --release --target wasm32-unknown-unknown -Zbuild-std=std,panic_abort \
    --target-dir "target/$build" "$@"
}

build_wasm() {
  local folder=target/$1
  local compiled=$folder/wasm32-unknown-unknown/release/weft.wasm
  cargo_wasm build "$1"
  [ "$folder/optimised.wasm" -nt "$compiled" ] && return
  wasm-bindgen --target web --omit-default-module-path --out-dir "$folder/bindings" "$compiled"
  # Kernels stay functions of their own: the engine allocates registers and tiers up function by function.
  wasm-opt -O2 --one-caller-inline-max-function-size=30 ${WEFT_SYMBOLS:+--debuginfo} "$folder/bindings/weft_bg.wasm" -o "$folder/optimised.wasm"
}

build() {
  need_rust
  need_wasm_bindgen
  need_node_modules .
  build_wasm simd128 &
  build_wasm relaxed
  wait $!
  # The worker holds one copy of the bindings for both builds.
  cmp target/{simd128,relaxed}/bindings/weft.js
  rm -rf pkg/bindings pkg/dist
  mkdir pkg/bindings pkg/dist
  cp target/simd128/bindings/weft.{js,d.ts} pkg/bindings
  for name in simd128 relaxed; do cp "target/$name/optimised.wasm" "pkg/dist/weft-$name.wasm"; done

  local bundle=(esbuild --bundle --format=esm --target=es2022 --log-level=warning --outdir=pkg/dist)
  "${bundle[@]}" browser=pkg/src/browser.ts worker=pkg/src/worker/browser.ts
  "${bundle[@]}" --platform=node node=pkg/src/node.ts node-worker=pkg/src/worker/node.ts
  tsc
}

lint() {
  cargo fmt --check
  cargo clippy --locked --all-targets -- -D warnings
  cargo_wasm clippy relaxed -- -D warnings
  prettier --check --log-level warn .
  tsc --project www
  eslint --max-warnings 0
}

build_pages() {
  node www/build.mjs
}

case ${1:-build} in
  build)
    build
    ;;
  serve)
    build
    build_pages
    exec node scripts/serve.mjs
    ;;
  test)
    build
    build_pages
    need_chromium
    lint
    cargo test --locked
    node --test --test-reporter=spec tests/{api,engine,evaluation,loading,pages}/*.test.mjs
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
    echo "usage: $0 [serve | test | bench FILE.gguf...]" >&2
    exit 2
    ;;
esac
