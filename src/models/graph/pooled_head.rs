//! What a model does to a text's vector after pooling: `sentence-transformers`' Dense modules, or a classifier.
//!
//! It runs as a small model of its own, each of whose entries is the pooled vector of one text.

use super::builder::Graph;
use super::registry::TensorRole;
use super::settings::activation_named;
use super::tensor::Tensor;
use std::rc::Rc;
use weft_core::error::{Result, ensure};
use weft_core::plan::{Activation, Lookup, Op, Plan};
use weft_formats::keys::FROM_CHECKPOINT;
use weft_formats::keys::pipeline::DENSE_ACTIVATIONS;

#[derive(Clone)]
pub struct PooledHead {
    /// Its hidden state is the result.
    pub plan: Rc<Plan>,
    /// How many numbers the result has. Its row may be padded.
    pub size: usize,
    /// Whether those are the logits of labels. Otherwise they are an embedding.
    pub classifies: bool,
}

impl<'g> Graph<'g> {
    /// The input of a pooled head.
    pub fn pooled(&'g self) -> Result<Tensor<'g>> {
        let x = self.look_up("token_embd", Lookup::Token, self.required("embedding_length")?)?;
        self.push(Op::InsertVectors { target: x.value });
        Ok(x)
    }

    /// Refuses a GGUF file that was converted without the Dense modules that its family's models have.
    pub fn require_dense_modules(&self) -> Result<()> {
        ensure!(
            self.has("dense_2.weight") || self.is_set(FROM_CHECKPOINT)?,
            InvalidModel,
            "the file lacks the model's Dense modules, such as dense_2.weight, and would embed wrongly; load its \
             checkpoint, or convert it with --sentence-transformers-dense-modules"
        );
        Ok(())
    }

    /// The name and the activation of each Dense module. Those of a model that does not pool belong to each token, and are
    /// left for nothing to read.
    pub(super) fn dense_modules(&self) -> Result<Vec<(String, Activation)>> {
        let name_of = |nth: usize| format!("dense_{}", 2 + nth);
        if let Some(names) = self.manifest.metadata.get::<&[String]>(DENSE_ACTIVATIONS)? {
            return names.iter().enumerate().map(|(nth, name)| Ok((name_of(nth), activation_named(name)?))).collect();
        }
        let pools = self.setting("pooling_type")?.is_some_and(|pooling: u32| pooling != 0);
        let found = (0..).map(name_of).take_while(|module| pools && self.has(&format!("{module}.weight")));
        Ok(found.map(|module| (module, Activation::Identity)).collect())
    }
}

impl Tensor<'_> {
    /// Like [`Self::linear`], in a pooled head. Its matrices see one row for a whole text, and are not worth quantising.
    pub fn dense(&self, module: &str) -> Result<Self> {
        let (op, rows) = self.product(module, TensorRole::SmallMatrix, None)?;
        self.graph.produce(rows, op)
    }

    /// Ends a pooled head in the logits of its labels.
    pub fn label_logits(&self) -> Result<Self> {
        self.linear_padded("cls.output", TensorRole::SmallMatrix, None)
    }
}
