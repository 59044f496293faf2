#!/usr/bin/env bash
# ./build.sh            builds the package into pkg/dist
# ./build.sh quick      the same in seconds, for trying a change: only SIMD128, and less optimised
# ./build.sh site       builds the package, and the pages into www/dist
# ./build.sh serve      builds, and serves the pages
# ./build.sh test       builds, lints and tests
# ./build.sh test-slow  builds, and runs the other tests: packaging, three browsers, Arm, Dawn, large memories and failures
# ./build.sh bench      builds, and compares Weft's speed with its peers' on the GGUF files that follow
# ./build.sh gpu-kit    builds, and packs the folder that follows: a check and a benchmark for any machine with a GPU
# ./build.sh notices    rewrites THIRD-PARTY.txt, after a change of dependencies
# Each installs what it lacks.
set -euo pipefail
shopt -s extglob
caller=$PWD
cd "$(dirname "$0")"
source scripts/tools.sh
source scripts/wasm.sh
have npm || fail "needs Node 20.19 or later, with npm"

build() {
  need_modules
  need_node_modules .
  package "$MODULES" "$MODULES"/{simd128,relaxed,images,audio}.wasm
}

build_quickly() {
  need_node_modules .
  need_compilers
  side_by_side "cargo_wasm quick" need_bindgen
  local bindings=$CARGO_TARGET_DIR/quick name
  for name in weft weft_images weft_audio; do
    [ "$bindings/${name}_bg.wasm" -nt "$WASM_OUTPUT/$name.wasm" ] || write_bindings "$WASM_OUTPUT/$name.wasm" "$bindings"
  done
  package "$bindings" "$bindings"/{weft,weft,weft_images,weft_audio}_bg.wasm
}

hash_of_files() {
  find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat | node -p 'crypto.hash("sha256", fs.readFileSync(0))'
}

# Takes the bindings' folder, the SIMD128 module, the relaxed one, and those for pictures and for sound.
package() {
  rm -rf pkg/bindings pkg/dist
  mkdir pkg/bindings pkg/dist
  cp "$1"/weft{,_images,_audio}.{js,d.ts} pkg/bindings
  cp LICENSE THIRD-PARTY.txt pkg/dist
  cp "$2" pkg/dist/weft-simd128.wasm
  cp "$3" pkg/dist/weft-relaxed.wasm
  cp "$4" pkg/dist/weft-images.wasm
  cp "$5" pkg/dist/weft-audio.wasm

  node scripts/inline-worker.mjs
  local bundle=(esbuild --bundle --target=es2022 --log-level=warning --outdir=pkg/dist)
  bundle+=("--define:WEFT_VERSION=$(node --print 'JSON.stringify(require("./package.json").version)')")
  bundle+=("--define:WEFT_BUILD=\"$(hash_of_files "$2" pkg/src | cut -c-16)\"")
  # Minifying would drop the comments that keep a user's bundler from following this import.
  local importer='const WEFT_IMPORT=url=>import(/* webpackIgnore: true */ /* @vite-ignore */ url);'
  "${bundle[@]}" --format=esm --minify --banner:js="$importer" browser=pkg/src/browser.ts
  "${bundle[@]}" --format=esm --minify speech=pkg/src/speech/index.ts
  "${bundle[@]}" --format=iife --minify worker=pkg/src/worker/browser.ts
  "${bundle[@]}" --format=esm --platform=node node=pkg/src/node.ts node-worker=pkg/src/worker/node.ts
  "${bundle[@]}" --format=esm --minify --external:./{browser,node}.js pkg/src/prompt-api{,-node}.ts
  tsc
}

# The GPU's operations against the reference. It reuses all that one build has compiled, and only adds the cases.
need_gpu_kit() {
  need_compilers
  side_by_side "cargo_wasm simd128 --package weft-webgpu --example conformance" need_bindgen
  write_bindings "$WASM_OUTPUT/examples/conformance.wasm" target/gpu-conformance
  esbuild bench/gpu/conformance.mjs --bundle --format=esm --log-level=warning --outfile=target/gpu-conformance/check.js
  need_dawn
}

lint_rust() {
  cargo fmt --all --check
  rustfmt --edition 2024 --check fuzz/main.rs
  cargo clippy --locked --workspace --all-targets -- -D warnings
  cargo_wasm clippy --lib --package weft-webgpu --example conformance
}

lint_scripts() {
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
  site)
    build
    build_pages
    ;;
  serve)
    build
    build_pages
    exec node scripts/serve.mjs
    ;;
  test)
    need_compilers
    # Either spends minutes on the CPU's kernels, on one core.
    side_by_side build "cargo test --locked --no-run"
    build_pages
    need_chromium
    lint_rust
    side_by_side lint_scripts "cargo test --locked"
    test_in_node tests/!(dawn|large|packaging|reference)/*.test.mjs
    ;;
  test-slow)
    build
    build_pages
    need_rust
    need_chromium
    need_firefox_and_webkit
    need_nginx
    need_arm_emulator
    need_gpu_kit
    need_lavapipe
    test_in_node tests/{dawn,large,packaging}/*.test.mjs
    ;;
  bench)
    build
    need_chromium
    need_node_modules bench
    run=$PWD/bench/run.mjs
    cd "$caller"
    exec node "$run" "${@:2}"
    ;;
  gpu-kit)
    [ $# = 2 ] || fail "gpu-kit needs the name of a new folder"
    build
    need_gpu_kit
    pack=$PWD/bench/gpu/pack.mjs
    cd "$caller"
    exec node "$pack" "$2"
    ;;
  notices)
    need_node_modules .
    need_rust
    node scripts/notices.mjs
    ;;
  *)
    echo "usage: $0 [quick | site | serve | test | test-slow | bench FILE.gguf... | gpu-kit FOLDER | notices]" >&2
    exit 2
    ;;
esac
