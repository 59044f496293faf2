//! A program is a flat list of dispatches. Their pipelines and bind groups last until a buffer has to grow.

use crate::buffers::pass::PassShape;
use crate::device::{Buffer, Device, Kernel};
use crate::fusion::RowSet;
use crate::shaders::{CompiledShader, Shader};
use crate::weights::Gpu;
use std::ops::Range;
use std::rc::Rc;
use weft_core::error::Result;

/// A prompt is submitted each time it has gathered so many multiply-adds. Drivers reset a GPU that spends about two
/// seconds on one submit, and this is a third of a second at 100 GFLOPS.
const SUBMIT_COST: u64 = 1 << 34;
/// A uniform binding starts at a multiple of 256 bytes.
const ARGUMENT_WORDS: usize = 64;

/// Gives a dispatch's workgroups in each dimension, or `None` if the kernel does not suit a pass of that shape.
pub type Grid = Box<dyn Fn(PassShape) -> Option<[usize; 3]>>;

/// When a dispatch runs, and what it costs.
pub struct Launch {
    /// The number of the fused op that it belongs to.
    pub fused_op: usize,
    pub row_set: RowSet,
    pub grid: Grid,
    /// The multiply-adds for each row, and those for each key that the row sees.
    pub cost: [usize; 2],
}

impl Launch {
    /// Whether it runs only for probes.
    pub fn reads_probes(&self, shape: PassShape) -> bool {
        (self.grid)(PassShape { probes: 0, ..shape }).is_none()
    }

    /// The two kinds of `cost`, for all rows.
    fn cost_of(&self, shape: PassShape) -> [u64; 2] {
        [self.cost[0] as u64, self.cost[1] as u64 * shape.keys as u64].map(|each| shape.rows as u64 * each)
    }
}

struct Dispatch {
    launch: Launch,
    shader: Rc<CompiledShader>,
    kernel: Kernel,
}

pub struct Program {
    dispatches: Vec<Dispatch>,
    /// Only the bind groups use it, but dropping it would destroy it.
    _arguments: Buffer,
}

/// A program whose arguments have no buffer yet.
#[derive(Default)]
pub struct Draft<'a> {
    dispatches: Vec<Unbound<'a>>,
    arguments: Vec<u32>,
}

struct Unbound<'a> {
    launch: Launch,
    shader: Rc<CompiledShader>,
    buffers: Vec<&'a Buffer>,
    /// The bytes of its arguments.
    range: Range<u32>,
}

impl<'a> Draft<'a> {
    /// `usual` gives the buffers that the shader declares, but has not bound itself.
    pub fn add(&mut self, gpu: &Gpu, shader: &Shader<'a>, usual: &dyn Fn(&str) -> &'a Buffer, launch: Launch) {
        let compiled = gpu.shaders.compile(&gpu.device, shader);
        let buffers = compiled.bindings.iter().map(|name| shader.buffer(name).unwrap_or_else(|| usual(name))).collect();
        let start = self.arguments.len();
        self.arguments.extend(&shader.arguments);
        self.arguments.resize(self.arguments.len().next_multiple_of(ARGUMENT_WORDS), 0);
        let range = 4 * start as u32..4 * self.arguments.len() as u32;
        self.dispatches.push(Unbound { launch, shader: compiled, buffers, range });
    }

    pub fn finish(self, device: &Device) -> Result<Program> {
        let arguments = device.buffer(4 * self.arguments.len() as u64, "the kernels' arguments")?;
        arguments.write(0, &self.arguments);
        let dispatches = self.dispatches.into_iter().map(|Unbound { launch, shader, buffers, range }| {
            let kernel = device.kernel(&shader.pipeline, &[&[&arguments], &buffers[..]].concat(), range);
            Dispatch { launch, shader, kernel }
        });
        Ok(Program { dispatches: dispatches.collect(), _arguments: arguments })
    }
}

impl Program {
    /// For each dispatch, the numbers of its fused op and of its pipeline.
    pub fn pipelines(&self) -> impl Iterator<Item = (usize, usize)> {
        self.dispatches.iter().map(|dispatch| (dispatch.launch.fused_op, dispatch.shader.pipeline.number))
    }

    /// The names of its shaders, for messages.
    pub fn name(&self) -> String {
        let mut names = Vec::from_iter(self.dispatches.iter().map(|dispatch| dispatch.shader.name));
        names.dedup();
        names.join(" or ")
    }

    /// The multiply-adds of a fused op: outside of attention, and within it.
    pub fn cost(&self, fused_op: usize, shape: PassShape) -> [u64; 2] {
        let launches = self.dispatches.iter().map(|dispatch| &dispatch.launch);
        let own = launches.filter(|launch| launch.fused_op == fused_op && (launch.grid)(shape).is_some());
        own.map(|launch| launch.cost_of(shape)).fold([0; 2], |[a, b], [c, d]| [a + c, b + d])
    }

    /// Records the dispatches that `shape_of` gives a shape for.
    pub fn record(&self, device: &Device, shape_of: &dyn Fn(&Launch) -> Option<PassShape>) {
        let mut gathered = 0;
        for Dispatch { launch, kernel, .. } in &self.dispatches {
            let Some(shape) = shape_of(launch).filter(|shape| shape.rows > 0) else { continue };
            let Some(grid) = (launch.grid)(shape) else { continue };
            device.dispatch(kernel, grid);
            gathered += launch.cost_of(shape).iter().sum::<u64>();
            if gathered >= SUBMIT_COST {
                device.submit();
                gathered = 0;
            }
        }
    }
}
