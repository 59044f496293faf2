//! Makes pipelines from the WGSL files in this folder.
//!
//! They are Jinja templates. Shapes become constants, and loops over registers are unrolled, since a driver may not. What
//! differs between layers comes in a uniform struct, `arguments`, so that they share their pipelines. Buffers are declared
//! without attributes, at the start of a line, and bound by name. In the files' comments, the last dimension of a shape
//! counts elements of the array, such as `vec4f`.

mod compact;

use crate::device::{Access, Buffer, Device, Pipeline};
use compact::compact;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

macro_rules! files {
    ($($name:ident)+) => {
        &[$((stringify!($name), compact!(include_str!(concat!(stringify!($name), ".wgsl"))))),+]
    };
}

const FILES: &[(&str, &str)] = files! {
    pass values activation rope reduce team rows keep_outputs embed squares
    matrix epilogue mat_vec mat_mul tile_floats tile_bytes quantized quantize
    kv_cache store shift mask scores attention merge convolve delta_rule selective_scan
    route gather experts low_rank attention_weights
    candidates noise samplers sample
};

fn text_of(device: &Device, name: &str) -> String {
    let own = || FILES.iter().find(|(its_name, _)| *its_name == name).expect("the file is listed").1.into();
    device.template(name).unwrap_or_else(own)
}

/// A hash of all shaders. What was measured with others says nothing of these.
pub fn fingerprint(device: &Device) -> u32 {
    let all: String = FILES.iter().map(|(name, _)| text_of(device, name)).collect();
    xxhash_rust::xxh3::xxh3_64(all.as_bytes()) as u32
}

/// Everything that a shader's source depends on.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Recipe {
    files: &'static str,
    settings: Vec<(&'static str, Value)>,
    /// The fields of `Arguments`, as WGSL.
    fields: String,
}

/// A shader's files, settings, arguments and buffers, before it is compiled.
#[derive(Clone, Default)]
pub struct Shader<'a> {
    recipe: Recipe,
    pub arguments: Vec<u32>,
    buffers: Vec<(String, &'a Buffer)>,
}

impl<'a> Shader<'a> {
    /// `files` are the names of the files to join, with spaces between them. The last one has the entry point.
    pub fn new(files: &'static str) -> Self {
        Self { recipe: Recipe { files, ..Recipe::default() }, ..Self::default() }
    }

    /// Sets a variable of the templates.
    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) -> &mut Self {
        self.recipe.settings.push((name, value.into()));
        self
    }

    /// Adds a field to `arguments`.
    pub fn pass(&mut self, name: &str, value: usize) -> &mut Self {
        self.recipe.fields.extend([name, ": u32, "]);
        self.arguments.push(value as u32);
        self
    }

    /// Adds a field whose name ends in a number.
    pub fn pass_nth(&mut self, name: &str, nth: usize, value: usize) -> &mut Self {
        self.pass(&format!("{name}{nth}"), value)
    }

    pub fn bind(&mut self, name: &str, buffer: &'a Buffer) -> &mut Self {
        self.buffers.push((name.into(), buffer));
        self
    }

    pub fn buffer(&self, name: &str) -> Option<&'a Buffer> {
        self.buffers.iter().find(|(bound, _)| bound == name).map(|&(_, buffer)| buffer)
    }
}

pub struct CompiledShader {
    /// That of the file with the entry point.
    pub name: &'static str,
    pub pipeline: Pipeline,
    /// The name of each binding after the arguments.
    pub bindings: Vec<String>,
}

/// Renders the templates. Most layers are alike, so it keeps each result for the next that needs it.
pub struct Shaders {
    templates: Environment<'static>,
    compiled: RefCell<FxHashMap<Recipe, Rc<CompiledShader>>>,
}

impl Default for Shaders {
    fn default() -> Self {
        let mut templates = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        templates.set_syntax(syntax.expect("the delimiters are the default ones"));
        Self { templates, compiled: RefCell::default() }
    }
}

impl Shaders {
    pub fn compile(&self, device: &Device, shader: &Shader<'_>) -> Rc<CompiledShader> {
        let mut compiled = self.compiled.borrow_mut();
        compiled.entry(shader.recipe.clone()).or_insert_with_key(|recipe| self.render(device, recipe).into()).clone()
    }

    fn render(&self, device: &Device, Recipe { files, settings, fields }: &Recipe) -> CompiledShader {
        // Kernels take care that a team's threads stay together, which the compiler cannot see.
        let mut template = format!(
            "{{% if subgroups %}}enable subgroups; diagnostic(off, subgroup_uniformity);{{% endif %}}
            struct Arguments {{ {fields} }}\nvar<uniform> arguments: Arguments;\n"
        );
        template.extend(files.split(' ').map(|name| text_of(device, name)));
        // Only a template from outside can be unsound. The device then refuses its error, and quotes it.
        let rendered = self.templates.render_named_str(files, &template, Value::from_pairs(settings.iter().cloned()));
        let (mut source, mut bindings, mut accesses) = (String::new(), Vec::new(), Vec::new());
        for line in rendered.unwrap_or_else(|error| error.to_string()).lines() {
            if let Some((name, access)) = declaration(line) {
                source += &format!("@group(0) @binding({}) ", bindings.len());
                bindings.push(name.into());
                accesses.push(access as u8);
            }
            source.extend([line, "\n"]);
        }
        let name = files.rsplit(' ').next().unwrap_or_default();
        CompiledShader {
            name,
            pipeline: device.pipeline(name, source, &accesses),
            bindings: bindings.into_iter().skip(1).collect(),
        }
    }
}

/// If the line declares a buffer, returns its name and how it is accessed.
fn declaration(line: &str) -> Option<(&str, Access)> {
    let (space, rest) = line.strip_prefix("var<")?.split_once("> ")?;
    let access = match space {
        "uniform" => Access::Uniform,
        "storage" => Access::Read,
        "storage, read_write" => Access::Write,
        _ => return None,
    };
    Some((rest.split_once(':')?.0, access))
}
