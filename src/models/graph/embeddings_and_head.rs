//! The two ends of a model: the embeddings that go in, and the output head.

use super::builder::Graph;
use super::registry::TensorRole;
use super::tensor::Tensor;
use weft_core::error::Result;
use weft_core::plan::{GridAttention, Lookup, Op, Projection};
use weft_formats::keys::{CLASSIFIES_TOKENS, UNTIED};

impl<'g> Graph<'g> {
    /// Each entry's input: its token's embedding, or its vector. A family makes no tensor before this one.
    pub fn embed(&'g self) -> Result<Tensor<'g>> {
        self.embed_scaled(|_| 1.0)
    }

    /// Like [`Self::embed`], with a factor on the tokens' embeddings that depends on their width. Vectors are not scaled.
    pub fn embed_scaled(&'g self, factor: fn(width: f32) -> f32) -> Result<Tensor<'g>> {
        assert!(self.plan.borrow().ops.is_empty(), "`token_embeddings` runs the start of the plan");
        let width = self.required("embedding_length")?;
        let x = self.look_up("token_embd", Lookup::Token, width)?.scale(factor(width as f32));
        self.push(Op::InsertVectors { target: x.value });
        Ok(x)
    }

    /// So many columns of each entry's vector, from `first` on. They are zeros for a token, and for a shorter vector.
    pub fn read_vectors(&'g self, first: usize, width: usize) -> Result<Tensor<'g>> {
        self.produce(width, |out| Op::ReadVectors { first, out })
    }

    pub fn set_grid_attention(&self, layers: GridAttention) {
        self.plan.borrow_mut().grid_attention = layers;
    }

    /// Looks up each entry's row in a table of embeddings.
    pub fn look_up(&'g self, table: &str, by: Lookup, width: usize) -> Result<Tensor<'g>> {
        let name = format!("{table}.weight");
        let (table, rows) = match by {
            Lookup::Token => self.weight(&name, TensorRole::VocabMatrix, width, Some(self.vocab_size))?,
            Lookup::Position | Lookup::TokenType => self.weight(&name, TensorRole::SmallMatrix, width, None)?,
            Lookup::FirstRow => self.weight(&name, TensorRole::SmallMatrix, width, Some(1))?,
        };
        match by {
            Lookup::Token | Lookup::FirstRow => {}
            Lookup::Position => self.plan.borrow_mut().positions = Some(rows as u32),
            Lookup::TokenType => self.plan.borrow_mut().last_token_type = rows as u32 - 1,
        }
        self.produce(width, |out| Op::Embed { table, by, out })
    }

    /// The rows of the table of positions that was looked up.
    pub fn positions(&self) -> usize {
        self.plan.borrow().positions.unwrap_or(0) as usize
    }

    /// Lets each token attend to those after it too, as in an encoder.
    pub fn make_bidirectional(&self) {
        self.plan.borrow_mut().bidirectional = true;
        self.is_encoder.set(true);
    }

    pub fn is_bidirectional(&self) -> bool {
        self.plan.borrow().bidirectional
    }

    /// Projects the hidden state to the vocabulary's logits, and returns it. Without an output matrix the token
    /// embeddings serve as one, unless the checkpoint says that they are not tied.
    pub fn lm_head(&self, hidden: Tensor<'g>) -> Result<Tensor<'g>> {
        self.lm_head_scaled(hidden, 1.0, None)
    }

    /// Like [`Self::lm_head`], with a factor on the logits and then a soft cap.
    pub fn lm_head_scaled(&self, hidden: Tensor<'g>, scale: f32, cap: Option<f32>) -> Result<Tensor<'g>> {
        if self.is_bidirectional() {
            // Each token has seen the next, so there is nothing to predict.
            self.ignore("output");
            return Ok(hidden);
        }
        let name = match self.has("output.weight") {
            true => "output.weight",
            false if self.is_set(UNTIED)? => return Ok(hidden),
            false => "token_embd.weight",
        };
        let (weight, size) = self.weight(name, TensorRole::VocabMatrix, hidden.width, Some(self.vocab_size))?;
        let (input, bias) = (hidden.value, self.bias("output", size)?);
        self.plan.borrow_mut().projection =
            Some(Projection { input, weight, bias, scale, cap, size, classifies: false });
        Ok(hidden)
    }

    pub fn is_classifier(&self) -> bool {
        self.has("cls.output.weight")
    }

    /// Whether its classifier labels each token, and not a whole text.
    pub fn classifies_tokens(&self) -> Result<bool> {
        self.is_set(CLASSIFIES_TOKENS)
    }

    /// Projects `features` to the logits of a classifier's labels, in place of a vocabulary's.
    pub fn classify(&self, features: &Tensor<'g>) -> Result<()> {
        let (weight, size) = self.weight("cls.output.weight", TensorRole::SmallMatrix, features.width, None)?;
        let (input, bias, scale, cap) = (features.value, self.bias("cls.output", size)?, 1.0, None);
        self.plan.borrow_mut().projection =
            Some(Projection { input, weight, bias, scale, cap, size, classifies: true });
        Ok(())
    }
}
