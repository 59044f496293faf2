//! Does what `wasm-bindgen --target web` does. That command also holds a test runner, whose HTTP server and client
//! take minutes to compile.

use std::env;
use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [module, folder] = arguments.as_slice() else {
        return Err("usage: weft-bindgen MODULE.wasm FOLDER".into());
    };
    let mut output = Bindgen::new()
        .input_path(module)
        .web(true)?
        .typescript(true)
        .omit_default_module_path(true)
        .generate_output()?;
    // llguidance always exports its C API, which would keep the parts that Weft does not use in the download.
    let exports = &mut output.wasm_mut().exports;
    let unused: Vec<_> = exports.iter().filter(|export| export.name.starts_with("llg_")).map(|it| it.id()).collect();
    unused.into_iter().for_each(|export| exports.delete(export));
    Ok(output.emit(folder)?)
}
