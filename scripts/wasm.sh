# shellcheck shell=bash
# Compiles the engine to WebAssembly. All variants share one build of the standard library and of the dependencies.

need_compilers() {
  need_rust
  share_compiled_crates
  WASM_OUTPUT=$CARGO_TARGET_DIR/wasm32-unknown-unknown/release
}

# Runs `cargo build` for the variant `simd128`, or for one that a file in scripts/variants derives from it.
# Shared memory needs a standard library with atomics, so that is built too, without its backtraces and with
# its smaller ways to sort and to format numbers.
cargo_wasm() {
  local variant=$1 flag flags=()
  shift
  [ "$variant" = simd128 ] || set -- --config "scripts/variants/$variant.toml" "$@"
  for flag in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}; do
    flags+=("-Clink-arg=$flag")
  done
  # Loop strength reduction hides constant offsets from wasm's loads, which costs an addition for each.
  flags+=("-Ctarget-feature=+simd128,+atomics,+bulk-memory" -Cllvm-args=-disable-lsr "--remap-path-prefix=$HOME=~")
  # A panic is a bare trap. Its message would only reach the console, and all of them take 50 kB of the download.
  [ "${WEFT_SYMBOLS:-}" ] || flags+=(-Zunstable-options -Cpanic=immediate-abort)
  RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    cargo build --locked --release --package=weft{,-images,-audio} --target wasm32-unknown-unknown \
    -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size -Zprofile-rustflags "$@"
}

# Cargo links every variant to the same file, so each is copied to a folder of its own.
compile_module() {
  cargo_wasm "$1"
  mkdir -p "$CARGO_TARGET_DIR/$1"
  cp "$WASM_OUTPUT"/weft{,_images,_audio}.wasm "$CARGO_TARGET_DIR/$1"
}

compile_both_modules() {
  side_by_side "compile_module simd128" "need_node_modules ."
  compile_module relaxed
}

# Builds the generator of bindings. At the lowest priority, it takes only the cores that a wasm build beside it leaves idle.
need_bindgen() {
  nice -n 19 cargo build --locked --profile bindgen --package weft-bindgen
}

# Takes a module, and the folder for its bindings.
write_bindings() {
  "$CARGO_TARGET_DIR/bindgen/weft-bindgen" "$@"
}

optimise_module() {
  local folder=$CARGO_TARGET_DIR/$1
  write_bindings "$folder/weft.wasm" "$folder"
  # Kernels stay functions of their own: the engine allocates registers and tiers up function by function.
  # The lowest addresses are the far end of the stack. A second round of -O2 saves another kilobyte.
  # Inlining and renumbering locals would make functions less alike, and so larger once they are gzipped.
  local module=$folder/$1.wasm
  wasm-opt -O2 -O2 --low-memory-unused --strip-producers --one-caller-inline-max-function-size=0 --always-inline-max-function-size=0 \
    --skip-pass={coalesce,reorder}-locals ${WEFT_SYMBOLS:+--debuginfo} "$folder/weft_bg.wasm" -o "$module"
  [ "${WEFT_SYMBOLS:-}" ] && return
  node scripts/order-functions.mjs "$module"
  wasm-opt --reorder-functions-by-name "$module" -o "$module"
  node scripts/delta-code.mjs "$module"
}

# The modules for pictures and for sound are the same in every variant.
optimise_media() {
  local folder=$CARGO_TARGET_DIR/simd128
  write_bindings "$folder/weft_$1.wasm" "$folder"
  wasm-opt -O2 ${WEFT_SYMBOLS:+--debuginfo} "$folder/weft_$1_bg.wasm" -o "$folder/$1.wasm"
}

hash_of_sources() {
  {
    echo "$RUST_VERSION ${WEFT_SYMBOLS:-}"
    node -p 'require("./package-lock.json").packages["node_modules/binaryen"].version'
    find src crates scripts/{bindgen,{delta-code,order-functions,wasm-binary}.mjs,variants,wasm.sh} -type f -print0 | LC_ALL=C sort -z |
      xargs -0 tail -n +1 Cargo.toml Cargo.lock
  } | node -p 'crypto.hash("sha256", fs.readFileSync(0))'
}

# Sets $MODULES to a folder with the four modules and their bindings. It is named by a hash of their sources, since npm
# builds a Git dependency twice, each time in a new clone.
need_modules() {
  MODULES=$TOOLS/modules/$(hash_of_sources)
  [ -e "$MODULES/whole" ] && return
  need_compilers
  side_by_side compile_both_modules need_bindgen
  side_by_side "optimise_module simd128" "optimise_module relaxed"
  side_by_side "optimise_media images" "optimise_media audio"
  # The worker holds one copy of the bindings for both modules. Only their comments may differ.
  diff --ignore-matching-lines='^ *//' "$CARGO_TARGET_DIR"/{simd128,relaxed}/weft.js
  mkdir -p "$MODULES"
  cp "$CARGO_TARGET_DIR"/{simd128/{weft{,_images,_audio}.{js,d.ts},{simd128,images,audio}.wasm},relaxed/relaxed.wasm} "$MODULES"
  touch "$MODULES/whole"
  find "$TOOLS/modules" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -r {} +
}
