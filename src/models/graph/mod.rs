//! The graph builder, with which a family writes its forward pass. It checks every shape, so that back ends need not.
//!
//! A family's `forward` computes nothing. It calls methods on a [`Graph`] and on [`Tensor`]s, and each call looks up
//! the weights that it names and appends operations to the plan. A *module* is a tensor's GGUF name without its
//! `blk.N.` and its `.weight` or `.bias`, such as "attn_q".

mod attention;
mod build_plan;
mod builder;
mod cross_attention;
mod embeddings_and_head;
mod experts;
mod multi_token_head;
mod patches;
mod pooled_head;
mod recurrent;
mod registry;
mod rope;
mod settings;
mod tensor;
mod unread_settings;

pub use attention::{AttentionConfig, QkNorm};
pub use build_plan::{Forward, Passes, Plans, PooledForward, build_plan};
pub use builder::{Constants, Graph, Merge};
pub use cross_attention::TAPS;
pub use patches::{EncoderForward, EncoderPlans, POSITION_TABLE, Patching, build_encoder};
pub use pooled_head::PooledHead;
pub use registry::{TensorRole, TensorUsage};
pub use tensor::Tensor;
