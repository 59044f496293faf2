//! Makes kernels from the WGSL files in this folder.
//!
//! They are Jinja templates. Shapes become constants, and loops over registers are unrolled, since a driver may not.
//! Buffers are declared without attributes, at the start of a line, and bound by name. In the files' comments, the last
//! dimension of a shape counts elements of the array, such as `vec4f`.

use crate::device::{Binding, Buffer, Device, Features, Kernel};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use weft_quant::IQ4_LEVELS;

/// `shader!(reduce, norm)` joins those files. The last one has the entry point.
macro_rules! shader {
    ($($file:ident),+) => {
        $crate::shaders::Shader::new(vec![$((
            stringify!($file),
            $crate::source::compact!(include_str!(concat!(
                env!("CARGO_MANIFEST_DIR"), "/src/shaders/", stringify!($file), ".wgsl"
            ))),
        )),+])
    };
}

pub(crate) use shader;

/// Everything that a shader's source depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Recipe {
    /// The name and the text of each file.
    files: Vec<(&'static str, &'static str)>,
    settings: Vec<(String, Value)>,
}

/// A shader's files, settings and buffers, before it is compiled.
#[derive(Clone)]
pub struct Shader<'a> {
    recipe: Recipe,
    buffers: Vec<(String, &'a Buffer)>,
}

impl<'a> Shader<'a> {
    pub fn new(files: Vec<(&'static str, &'static str)>) -> Self {
        Self { recipe: Recipe { files, settings: Vec::new() }, buffers: Vec::new() }
    }

    /// Sets a variable of the templates.
    pub fn set(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.recipe.settings.push((name.into(), value.into()));
        self
    }

    /// Binds a buffer, if one is given. In the templates, the variable `name` then is true.
    pub fn bind(mut self, name: &str, buffer: impl Into<Option<&'a Buffer>>) -> Self {
        let Some(buffer) = buffer.into() else { return self };
        self.buffers.push((name.into(), buffer));
        self.set(name, true)
    }
}

struct RenderedShader {
    text: String,
    /// Each binding's name and access.
    declared: Vec<(String, Access)>,
}

type Access = for<'a> fn(&'a Buffer) -> Binding<'a>;

/// Renders the templates. Most layers are alike, so it keeps each source for the next that needs it.
pub struct Shaders {
    templates: Environment<'static>,
    directives: &'static str,
    sources: RefCell<FxHashMap<Recipe, RenderedShader>>,
}

impl Shaders {
    pub fn new(features: Features) -> Self {
        let mut templates = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        templates.set_syntax(syntax.expect("the delimiters are the default ones"));
        templates.add_global("subgroups", features.subgroups);
        templates.add_global("levels", bytemuck::cast::<_, [u32; 4]>(IQ4_LEVELS));
        // Browsers need the directive, and wgpu's own compiler refuses it.
        let directives = if features.subgroups && cfg!(target_arch = "wasm32") { "enable subgroups;\n" } else { "" };
        Self { templates, directives, sources: RefCell::default() }
    }

    pub fn kernel(&self, device: &Device, Shader { recipe, buffers }: Shader<'_>) -> Kernel {
        let (name, _) = recipe.files[recipe.files.len() - 1];
        let mut sources = self.sources.borrow_mut();
        let RenderedShader { text, declared } = sources.entry(recipe).or_insert_with_key(|recipe| self.write(recipe));
        let bind = |(name, access): &(String, Access)| {
            access(buffers.iter().find(|(bound, _)| bound == name).expect("each declared buffer is bound").1)
        };
        device.kernel(name, text, &declared.iter().map(bind).collect::<Vec<_>>())
    }

    fn write(&self, Recipe { files, settings }: &Recipe) -> RenderedShader {
        let template: String = files.iter().map(|&(_, text)| text).collect();
        let rendered = self.templates.render_str(&template, Value::from_pairs(settings.iter().cloned()));
        let (mut text, mut declared) = (String::from(self.directives), Vec::new());
        for line in rendered.expect("the templates are sound").lines() {
            if let Some(declaration) = declaration(line) {
                text += &format!("@group(0) @binding({}) ", declared.len());
                declared.push(declaration);
            }
            text.extend([line, "\n"]);
        }
        RenderedShader { text, declared }
    }
}

/// If the line declares a buffer, returns its name and how it is accessed.
fn declaration(line: &str) -> Option<(String, Access)> {
    let (space, rest) = line.strip_prefix("var<")?.split_once("> ")?;
    let access: Access = match space {
        "uniform" => |buffer| Binding::Uniform(buffer),
        "storage" => |buffer| Binding::Read(buffer),
        "storage, read_write" => |buffer| Binding::Write(buffer),
        _ => return None,
    };
    Some((rest.split_once(':')?.0.into(), access))
}
