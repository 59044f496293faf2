//! A JSON Schema, as far as a grammar can enforce it.
//!
//! `reader` checks it and lists its subschemas. `unevaluated` and `negation` restate those that depend on others in
//! plainer keywords. `solver` works out the `allOf`s, `anyOf`s and `$ref`s, which leaves plain `shapes`.
//!
//! What cannot be enforced is left out and noted. That only ever lets more values through, never fewer.

mod formats;
mod keywords;
mod negation;
pub(super) mod numbers;
mod objects;
mod reader;
mod references;
pub(super) mod shapes;
mod solver;
mod subschema;
mod unevaluated;

pub(super) use subschema::Count;
pub use subschema::LeftOut;

use crate::limits::{check_size, next_step};
use negation::Negations;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use shapes::{Shape, ShapeId, UnionId, has_scalar};
use solver::Solution;
use weft_core::error::{Result, ensure};

pub struct Schema {
    /// How errors name the schema.
    pub(super) what: String,
    /// The shapes of each union. Union 0 is the root's. Shapes that no value has are left out.
    pub(super) unions: Vec<Vec<ShapeId>>,
    pub(super) shapes: Vec<Shape>,
    /// The keywords that values are not held to.
    pub left_out: Vec<LeftOut>,
}

impl Schema {
    /// A schema with all that can be enforced of it.
    pub async fn new(json: &Json, what: &str) -> Result<Self> {
        check_size(what, json.to_string().len())?;
        let (mut subschemas, mut left_out) = reader::read(json, what).await?;
        next_step(subschema::heap_bytes(&subschemas)).await?;
        unevaluated::restate(&mut subschemas, what);
        let mut negations = Negations::default();
        loop {
            negations.restate(&mut subschemas, what)?;
            let Solution { unions, shapes, left_out: unsolved, overlapping } = solver::solve(&subschemas, what).await?;
            if overlapping.is_empty() {
                ensure!(!unions[0].is_empty(), InvalidArgument, "no value fits {what}");
                left_out.extend(unsolved);
                return Ok(Self { what: what.into(), unions, shapes, left_out });
            }
            next_step(subschema::heap_bytes(&subschemas)).await?;
            overlapping.into_iter().for_each(|one_of| negation::make_exclusive(&mut subschemas, one_of));
        }
    }

    /// Refuses a schema of which anything was left out. `way_out` says what else the caller can do than to remove it.
    pub fn whole(mut self, way_out: &str) -> Result<Self> {
        let Some(LeftOut { error, .. }) = self.left_out.drain(..).next() else { return Ok(self) };
        Err(error.reworded(|message| format!("{message}; correct or remove that{way_out}")))
    }

    pub(super) fn shapes_of(&self, union: UnionId) -> impl Iterator<Item = &Shape> + Clone {
        self.unions[union].iter().map(|&shape| &self.shapes[shape])
    }

    /// Whether a value has one of a union's shapes. `known` keeps it from being checked again for each option around
    /// it.
    pub(super) fn fits(
        &self,
        union: UnionId,
        value: &Json,
        known: &mut FxHashMap<(UnionId, *const Json), bool>,
    ) -> bool {
        if let Some(&fits) = known.get(&(union, value)) {
            return fits;
        }
        let fits = self.shapes_of(union).any(|shape| match (shape, value) {
            (Shape::Scalars(scalars), _) => has_scalar(scalars, value),
            (Shape::Numbers(numbers), _) => value.as_f64().is_some_and(|number| numbers.contains(number)),
            (Shape::Strings(strings), Json::String(text)) => strings.contains(text) == Ok(true),
            (Shape::Arrays(arrays), Json::Array(items)) => {
                arrays.count.contains(items.len())
                    && (arrays.distinct.is_none() || (0..items.len()).all(|at| !has_scalar(&items[..at], &items[at])))
                    && items.iter().enumerate().all(|(index, item)| self.fits(arrays.item(index), item, known))
            }
            (Shape::Objects(objects), Json::Object(fields)) => {
                objects.count.contains(fields.len())
                    && objects
                        .listed
                        .iter()
                        .all(|property| !property.is_required || fields.contains_key(&property.name))
                    && fields
                        .iter()
                        .all(|(key, field)| objects.value_of(key).is_some_and(|id| self.fits(id, field, known)))
            }
            _ => false,
        });
        known.insert((union, value), fits);
        fits
    }
}
