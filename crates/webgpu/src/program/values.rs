//! Describes to `values.wgsl` the values that a kernel reads, computes and stores.

use super::builder::ProgramBuilder;
use crate::shaders::Shader;
use minijinja::Value as Setting;
use weft_core::plan::{Activation, ExpertProduct, Op, Pairing, Value};

/// A shader whose values are being listed. Within it they are numbered from 0, so that layers have the same source.
pub struct KernelValues<'a, 'b> {
    builder: &'b ProgramBuilder<'a>,
    pub shader: Shader<'a>,
    /// The values that the kernel computes. It loads all others.
    computed: Vec<Value>,
    /// The norm that a mat-vec applies to its sums, in place of its input.
    pub late_norm: Option<Value>,
    listed: Vec<(Value, Vec<(&'static str, Setting)>)>,
}

impl<'a> ProgramBuilder<'a> {
    pub(super) fn values<'b>(&'b self, files: &'static str, computed: &[&[Value]]) -> KernelValues<'a, 'b> {
        let (shader, computed) = (Shader::new(files), computed.concat());
        KernelValues { builder: self, shader, computed, late_norm: None, listed: Vec::new() }
    }
}

impl<'a> KernelValues<'a, '_> {
    /// Lists a value and all that it is computed from, and returns its number.
    pub fn read(&mut self, value: Value) -> usize {
        if let Some(number) = self.listed.iter().position(|&(listed, _)| listed == value) {
            return number;
        }
        let graph = self.builder.graph;
        let is_core = graph.has_epilogue(value);
        let inputs = if self.computed.contains(&value) && !is_core { graph.inputs(value) } else { Vec::new() };
        let operands = Vec::from_iter(inputs.into_iter().map(|input| self.read(input)));
        let mut settings = vec![("operands", operands.into())];
        let op = self.describe(value, &mut settings);
        settings.push(("op", op.into()));
        self.listed.push((value, settings));
        self.listed.len() - 1
    }

    /// Like [`Self::read`], for a value that the kernel also stores.
    pub fn write(&mut self, value: Value) -> usize {
        let number = self.read(value);
        let home = if self.builder.graph.is_logits(value) { "logits" } else { "arena" };
        self.listed[number].1.push(("home", home.into()));
        self.locate(value, number);
        number
    }

    pub fn write_all(&mut self, values: &[Value]) -> Vec<usize> {
        values.iter().map(|&value| self.write(value)).collect()
    }

    pub fn finish(mut self) -> Shader<'a> {
        let values = self.listed.into_iter().map(|(_, settings)| Setting::from_pairs(settings));
        self.shader.set("values", Vec::from_iter(values));
        self.shader
    }

    fn locate(&mut self, value: Value, number: usize) {
        let (place, stride) = (self.builder.space.place(value), self.builder.length(value));
        // A kernel for experts takes each slot for a row.
        let product = self.computed.first().and_then(|&core| self.builder.graph.expert_product(core));
        let slots = product.filter(|of| of.has_slots || value != of.input).map_or(1, |of| of.experts.used);
        self.shader.pass_nth("place", number, place).pass_nth("stride", number, stride / slots);
    }

    /// Adds the settings and the arguments of the value that is listed next, and returns the name of its op.
    fn describe(&mut self, value: Value, settings: &mut Vec<(&'static str, Setting)>) -> &'static str {
        let (ProgramBuilder { gpu, graph, space, .. }, number) = (self.builder, self.listed.len());
        if !self.computed.contains(&value) {
            self.locate(value, number);
            return "Loaded";
        }
        let mut set = |name, setting: Setting| settings.push((name, setting));
        let mut pass = |name, argument| _ = self.shader.pass_nth(name, number, argument);
        if graph.is_adapted(value) {
            pass("updates", space.arena.updates(value));
            pass("length", self.builder.length(value));
            set("is_adapted", true.into());
        }
        match *graph.op(value) {
            Op::Slice { .. } if value.0 == graph.gather => "Gather",
            Op::Slice { first, run, stride, .. } => {
                pass("first", first / 4);
                set("run", (run / 4).into());
                set("stride", (stride / 4).into());
                "Slice"
            }
            Op::Concat { parts: [first, _], .. } => {
                set("run", self.builder.length(first).into());
                "Concat"
            }
            Op::Shuffle { ref pattern, stride, .. } => {
                set("pattern", pattern.clone().into());
                set("run", (pattern.len() / 4).into());
                set("stride", stride.into());
                "Shuffle"
            }
            Op::Mix { input, .. } => {
                set("run", self.builder.length(value).into());
                set("slots", (graph.width(input) / graph.width(value)).into());
                "Mix"
            }
            Op::Add { .. } => "Add",
            Op::EndLayer { layer, .. } => {
                pass("layer", layer as usize);
                "EndLayer"
            }
            Op::Scale { factor, .. } => {
                pass("scale", factor.to_bits() as usize);
                "Scale"
            }
            Op::Activate { function, .. } => {
                set("function", function_name(function).into());
                "Activate"
            }
            Op::Clamp { range: [least, most], .. } => {
                pass("least", least.to_bits() as usize);
                pass("most", most.to_bits() as usize);
                "Clamp"
            }
            Op::InsertVectors { .. } => {
                pass("first", 0);
                "ReadVectors"
            }
            Op::ReadVectors { first, .. } => {
                pass("first", first / 4);
                "ReadVectors"
            }
            Op::Rope { rope: index, .. } => {
                let rope = &graph.plan.ropes[index];
                pass("table", space.pass.rope_tables[index]);
                set("run", (rope.head_size / 4).into());
                set("pairs", rope.frequencies.len().into());
                set("pairs_halves", (rope.pairing == Pairing::Halves).into());
                "Rope"
            }
            Op::Norm { norm, .. } => {
                norm.gain.into_iter().for_each(|gain| pass("gain", gpu.vector(gain).start));
                norm.bias.into_iter().for_each(|bias| pass("bias", gpu.vector(bias).start));
                set("has_gain", norm.gain.is_some().into());
                set("has_bias", norm.bias.is_some().into());
                set("run", (norm.size / 4).into());
                set("centred", norm.centred.into());
                set("epsilon", norm.epsilon.into());
                set("is_late", (self.late_norm == Some(value)).into());
                "Norm"
            }
            Op::MatMul { bias: Some(bias), .. }
            | Op::ExpertMatMul(ExpertProduct { bias: Some(bias), .. })
            | Op::Convolve { bias: Some(bias), .. } => {
                pass("bias", gpu.vector(bias).start + graph.expert_product(value).map_or(0, |of| of.first_row / 4));
                set("has_bias", true.into());
                "Given"
            }
            _ => "Given",
        }
    }
}

/// Its name in `activation.wgsl`.
fn function_name(function: Activation) -> &'static str {
    match function {
        Activation::Identity => "identity",
        Activation::Sigmoid => "sigmoid",
        Activation::Tanh => "hyperbolic_tangent",
        Activation::Relu => "relu",
        Activation::Silu => "silu",
        Activation::Gelu => "gelu",
        Activation::ExactGelu => "exact_gelu",
        Activation::ClampedSwiglu => "clamped_swiglu",
    }
}
