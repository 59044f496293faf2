//! Refuses a model with a setting that its family did not read. Such a setting stands for a feature that Weft would
//! silently leave out, unless it is known to be harmless.

use super::builder::Graph;
use weft_core::error::{Result, ensure};
use weft_core::plan::Plan;
use weft_formats::{Value, may_change_answers};

/// Prefixes of keys that are read elsewhere, or that describe the file and not the model.
const OTHER_KEYS: [&str; 6] = ["general.", "tokenizer.", "split.", "quantize.", "weft.", "clip."];

/// Prefixes of keys that stand for a transformation of the weights. They are refused, however they end.
const TRANSFORMS: [&str; 3] = ["prism.", "adapter.", "xielu."];

/// Prefixes of an architecture's own settings that cannot, by themselves, change the results for a text.
const HARMLESS: &[&str] = &[
    // The loader reads these.
    "context_length",
    "pooling_type",
    "classifier.output_labels",
    "classifier.pooling_type",
    // The tensors show these sizes, or that the model has no such part.
    "vocab_size",
    "feed_forward_length",
    "attention.value_length",
    "attention.layer_norm_epsilon",
    "attention.layer_norm_rms_epsilon",
    "expert_feed_forward_length",
    "expert_shared_feed_forward_length",
    "leading_dense_block_count",
    "dense_",
    "ssm.conv_kernel",
    "ssm.group_count",
    "ssm.inner_size",
    "ssm.state_size",
    "ssm.time_step_rank",
    // These only qualify a window or a scaling, and are read with it.
    "rope.freq_base_swa",
    "rope.scaling.finetuned",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_beta_",
    "rope.scaling.yarn_truncate",
    // These concern pictures and sound. In a text, all axes of a rotation have the same position.
    "rope.dimension_sections",
    "rope.section_order",
    "deepstack_mapping",
    "n_deepstack_layers",
    "audio.",
    "mm.",
    "vision.",
    // An image encoder's, which its loader or its processor reads.
    "image_",
    "patch_size",
    "preproc_",
    "projection_dim",
    "projector_type",
    "projector.scale_factor",
    "spatial_merge_size",
];

impl Graph<'_> {
    pub(super) fn refuse_unread_settings(&self, plan: &Plan) -> Result<()> {
        for (key, value) in self.manifest.metadata.iter() {
            let is_harmless = match key.strip_prefix(self.architecture).and_then(|rest| rest.strip_prefix('.')) {
                Some(setting) => self.read.borrow().contains(setting) || self.changes_nothing(setting, value, plan),
                None => {
                    starts_with_any(key, &OTHER_KEYS) || !(starts_with_any(key, &TRANSFORMS) || may_change_answers(key))
                }
            };
            let architecture = self.architecture;
            ensure!(is_harmless, Unsupported, "the model sets {key}, which Weft's {architecture} does not apply");
        }
        Ok(())
    }

    fn changes_nothing(&self, setting: &str, value: &Value, plan: &Plan) -> bool {
        match (setting, value) {
            _ if starts_with_any(setting, HARMLESS) || setting.ends_with("_token_id") => true,
            // Granite's files have RoPE's settings even where they turn it off.
            _ if setting.starts_with("rope.") && plan.ropes.is_empty() && self.architecture.starts_with("granite") => {
                true
            }
            _ if setting.starts_with("expert_") && setting != "expert_count" && !plan.has_experts() => true,
            ("expert_group_count" | "expert_group_used_count", Value::Int(1)) => true,
            ("attention.sliding_window", &Value::Int(window)) if window > 0 => {
                self.required::<u32>("context_length").is_ok_and(|trained| window >= trained.into())
            }
            ("attention.rope_pattern", Value::Ints(marks)) => !marks.contains(&0),
            ("embedding_length_out", &Value::Int(width)) if width > 0 => width == plan.embedding_size() as i64,
            ("embedding_scale" | "logit_scale" | "residual_scale", Value::Float(1.0)) => true,
            ("rope.scaling.yarn_ext_factor", Value::Float(factor)) => *factor == 1.0,
            ("tensor_data_layout", Value::String(layout)) => layout == "Meta AI original pth" || layout == "reference",
            // In GGUF, zero or false says that a model lacks the feature.
            (_, Value::Int(0) | Value::Float(0.0) | Value::Bool(false)) => true,
            _ => false,
        }
    }
}

fn starts_with_any(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}
