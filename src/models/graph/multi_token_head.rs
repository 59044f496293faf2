//! The two ends of a multi-token head: a block after a model's last layer, which guesses the token after the next.
//!
//! It runs as a small model of its own. Each of its entries is a vector, which holds the hidden state that a token was
//! drawn from, and has that token as its table row. What it makes stands in for the hidden state of that token.

use super::builder::Graph;
use super::registry::TensorRole;
use super::tensor::Tensor;
use weft_core::error::Result;
use weft_core::plan::{Lookup, Op, Projection};

impl<'g> Graph<'g> {
    /// Makes the head's block the current layer, and returns its input.
    pub fn enter_multi_token_head(&'g self) -> Result<Tensor<'g>> {
        let (block, width) = (self.layer_count()?, self.required("embedding_length")?);
        let state = self.look_up("token_embd", Lookup::Token, width)?;
        self.push(Op::InsertVectors { target: state.value });
        self.layer.set(Some(block));
        let token =
            self.own_or_shared("nextn.embed_tokens", "token_embd", |table| self.look_up(table, Lookup::Token, width))?;
        token.rms_norm("nextn.enorm")?.concat(&state.rms_norm("nextn.hnorm")?)?.linear("nextn.eh_proj")
    }

    /// The final norm and the logits.
    pub fn leave_multi_token_head(&'g self, x: &Tensor<'g>) -> Result<Tensor<'g>> {
        let hidden = self.own_or_shared("nextn.shared_head_norm", "output_norm", |norm| x.rms_norm(norm))?;
        if !self.has("nextn.shared_head_head.weight") {
            self.layer.set(None);
            return self.lm_head(hidden);
        }
        let (weight, size) =
            self.weight("nextn.shared_head_head.weight", TensorRole::VocabMatrix, hidden.width, Some(self.vocab_size))?;
        self.plan.borrow_mut().projection = Some(Projection {
            input: hidden.value,
            weight,
            bias: None,
            scale: 1.0,
            cap: None,
            size,
            classifies: false,
        });
        Ok(hidden)
    }

    /// Applies the block's own module if it has one, and otherwise the model's.
    fn own_or_shared<T>(&self, own: &str, shared: &str, apply: impl FnOnce(&str) -> T) -> T {
        if self.has(&format!("{own}.weight")) {
            return apply(own);
        }
        let block = self.layer.take();
        let result = apply(shared);
        self.layer.set(block);
        result
    }
}
