//! Native tests on published vocabularies and templates, which lie outside the repository in `../shared/data`. Run them
//! with `cargo test --test reference`.

mod schemas;
#[path = "../support/mod.rs"]
#[expect(dead_code)]
mod support;
mod tool_formats;
mod vocabularies;
