//! Turns a schema's subschemas into shapes.
//!
//! Several subschemas can apply to one value: through `allOf`, a `$ref` with siblings, or a property that a pattern
//! also matches. Each such list becomes one union, with shapes for each way to choose among their `anyOf`s. There are
//! only so many lists, so a recursive schema comes to an end too.

use super::numbers::Numbers;
use super::shapes::{Arrays, Shape, ShapeId, Strings, UnionId, has_scalar};
use super::subschema::{Count, LeftOut, Subschema, SubschemaId};
use crate::limits::next_step;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use std::ops::Range;
use weft_core::error::{Result, ensure, error};

/// The options of `anyOf`s multiply. A unit of work is about one look at a subschema, and takes a few bytes.
const MAX_WORK: usize = 4_000_000;
/// What it costs to keep a union or a shape.
const WORK_TO_KEEP: usize = 16;
const WORK_PER_STEP: usize = 20_000;
/// The most that a unit of work adds to the solver's tables.
const BYTES_PER_WORK: usize = 4;

/// The parser remembers in 64 bits which values an array has had, and how many.
const MAX_DISTINCT: usize = 56;

pub struct Solution {
    pub unions: Vec<Vec<ShapeId>>,
    pub shapes: Vec<Shape>,
    pub left_out: Vec<LeftOut>,
    /// The subschemas whose `oneOf` has options that a value could fit together.
    pub overlapping: Vec<SubschemaId>,
}

pub async fn solve(subschemas: &[Subschema], what: &str) -> Result<Solution> {
    let mut solver = Solver { subschemas, what, ..Solver::default() };
    solver.union(vec![0])?;
    solver.expand_all().await?;
    let (unions, shapes) = (solver.unions.len(), solver.shapes.len());
    let overlaps = solver.overlaps().await?;
    solver.list_distinct_items();
    solver.drop_impossible_shapes()?;
    let mut overlapping = Vec::new();
    for (one_of, _) in overlaps.into_iter().filter(|&(_, union)| !solver.unions[union].is_empty()) {
        add(&mut overlapping, one_of);
    }
    let left_out = solver.reachable_caveats();
    solver.unions.truncate(unions);
    solver.shapes.truncate(shapes);
    Ok(Solution { unions: solver.unions, shapes: solver.shapes, left_out, overlapping })
}

#[derive(Default)]
pub(super) struct Solver<'a> {
    subschemas: &'a [Subschema],
    what: &'a str,
    /// The subschemas of each union. The lists past the end of `unions` are still to be expanded.
    lists: Vec<Vec<SubschemaId>>,
    union_ids: FxHashMap<Vec<SubschemaId>, UnionId>,
    unions: Vec<Vec<ShapeId>>,
    /// The shapes of each list of subschemas in which no option is left to choose.
    shape_ids: FxHashMap<Vec<SubschemaId>, Range<ShapeId>>,
    pub shapes: Vec<Shape>,
    /// Each `oneOf`, with the other subschemas that apply to the same value.
    one_ofs: Vec<(SubschemaId, Vec<SubschemaId>)>,
    /// The shapes that have `uniqueItems`, each with the subschema that says so.
    unique_arrays: Vec<(ShapeId, &'a Subschema)>,
    /// The shapes that let too much through.
    caveats: Vec<(Range<ShapeId>, LeftOut)>,
    work: usize,
    /// The work at which the current step ends.
    end_of_step: usize,
}

/// Lists of subschemas in which options are left to choose. Each comes with how many of its subschemas have had their
/// `allOf` and `anyOf` followed.
type OpenLists = Vec<(Vec<SubschemaId>, usize)>;

impl Solver<'_> {
    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        ensure!(self.work <= MAX_WORK, InvalidArgument, "{} combines its parts in too many ways", self.what);
        Ok(())
    }

    pub fn union(&mut self, given: Vec<SubschemaId>) -> Result<UnionId> {
        self.spend(1 + given.len())?;
        let mut list = Vec::new();
        given.into_iter().for_each(|id| add(&mut list, id));
        if let Some(&id) = self.union_ids.get(&list) {
            return Ok(id);
        }
        self.union_ids.insert(list.clone(), self.lists.len());
        self.lists.push(list);
        self.spend(WORK_TO_KEEP).map(|()| self.lists.len() - 1)
    }

    async fn next_step_if_due(&mut self) -> Result<()> {
        if self.work >= self.end_of_step {
            self.end_of_step = self.work + WORK_PER_STEP;
            next_step(BYTES_PER_WORK * self.work).await?;
        }
        Ok(())
    }

    async fn expand_all(&mut self) -> Result<()> {
        while let Some(list) = self.lists.get_mut(self.unions.len()) {
            let (mut open, mut shapes) = (vec![(std::mem::take(list), 0)], Vec::new());
            while self.follow(&mut open, &mut shapes)? {
                self.next_step_if_due().await?;
            }
            self.unions.push(shapes);
        }
        Ok(())
    }

    /// The shapes of a list that is needed at once.
    pub fn expand(&mut self, list: Vec<SubschemaId>) -> Result<Vec<ShapeId>> {
        let (mut open, mut shapes) = (vec![(list, 0)], Vec::new());
        while self.follow(&mut open, &mut shapes)? {}
        Ok(shapes)
    }

    /// Follows one more subschema of the last open list, or adds its shapes if none is left. Returns false if no list is
    /// open.
    fn follow(&mut self, open: &mut OpenLists, shapes: &mut Vec<ShapeId>) -> Result<bool> {
        let (subschemas, Some((mut list, followed))) = (self.subschemas, open.pop()) else { return Ok(false) };
        let Some(subschema) = list.get(followed).map(|&id| &subschemas[id]) else {
            list.retain(|&id| subschemas[id].has_constraints);
            shapes.extend(self.shapes_of(list)?);
            return Ok(true);
        };
        self.spend(1 + (subschema.all_of.len() + subschema.any_of.len() / 8) * (1 + list.len()))?;
        subschema.all_of.iter().for_each(|&id| add(&mut list, id));
        if subschema.is_one_of {
            self.spend(list.len())?;
            self.one_ofs.push((list[followed], list.clone()));
        }
        if subschema.any_of.is_empty() || subschema.any_of.iter().any(|option| list.contains(option)) {
            open.push((list, followed + 1));
        } else {
            self.spend(subschema.any_of.len() * list.len())?;
            open.extend(subschema.any_of.iter().rev().map(|&option| ([&list[..], &[option]].concat(), followed + 1)));
        }
        Ok(true)
    }

    /// For each `oneOf`, the unions of the values that fit two of its options.
    async fn overlaps(&mut self) -> Result<Vec<(SubschemaId, UnionId)>> {
        let mut overlaps = Vec::new();
        for (one_of, list) in std::mem::take(&mut self.one_ofs) {
            let options = &self.subschemas[one_of].any_of;
            let alone = options.iter().map(|&option| self.union([&list[..], &[option]].concat()));
            let alone = alone.collect::<Result<Vec<_>>>()?;
            self.expand_all().await?;
            for (a, b) in (0..options.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
                self.spend(self.unions[alone[a]].len() * self.unions[alone[b]].len())?;
                if !self.are_plainly_apart(alone[a], alone[b], true) {
                    overlaps.push((one_of, self.union([&list[..], &[options[a], options[b]]].concat())?));
                }
                self.next_step_if_due().await?;
            }
        }
        self.expand_all().await.map(|()| overlaps)
    }

    /// Whether two unions differ in a constant, or in that of a required property. This quick test spares most pairs of
    /// options the full proof.
    fn are_plainly_apart(&self, a: UnionId, b: UnionId, looks_inside: bool) -> bool {
        let are_apart = |a: &Shape, b: &Shape| match (a, b) {
            (Shape::Scalars(a), Shape::Scalars(b)) => matches!(&a[..], [only] if !has_scalar(b, only)),
            (Shape::Objects(a), Shape::Objects(b)) if looks_inside => a.listed.iter().any(|tag| {
                let other = b.listed.iter().find(|other| tag.is_required && other.name == tag.name);
                other.is_some_and(|other| self.are_plainly_apart(tag.value, other.value, false))
            }),
            _ => false,
        };
        matches!((&self.unions[a][..], &self.unions[b][..]), (&[a], &[b]) if are_apart(&self.shapes[a], &self.shapes[b]))
    }

    fn shapes_of(&mut self, list: Vec<SubschemaId>) -> Result<Range<ShapeId>> {
        if let Some(known) = self.shape_ids.get(&list) {
            return Ok(known.clone());
        }
        let all = self.subschemas;
        let subschemas = Vec::from_iter(list.iter().map(|&id| &all[id]));
        let shapes = self.merge(&subschemas)?;
        self.spend(WORK_TO_KEEP * shapes.len())?;
        let ids = self.shapes.len()..self.shapes.len() + shapes.len();
        let array = shapes.iter().position(|shape| matches!(shape, Shape::Arrays(_))).map(|index| ids.start + index);
        self.unique_arrays.extend(array.zip(subschemas.iter().copied().find(|subschema| subschema.has_unique_items)));
        self.caveats.extend(subschemas.iter().find_map(|subschema| Some((ids.clone(), subschema.caveat.clone()?))));
        self.shapes.extend(shapes);
        self.shape_ids.insert(list, ids.clone());
        Ok(ids)
    }

    /// The shapes of the values that fit all of these subschemas, whose `allOf`s and `anyOf`s have been followed.
    fn merge(&mut self, subschemas: &[&Subschema]) -> Result<Vec<Shape>> {
        let allow = |kind| subschemas.iter().all(|subschema| subschema.allows(kind));
        let numbers = subschemas
            .iter()
            .try_fold(Numbers::default(), |numbers, subschema| numbers.intersection(&subschema.numbers));
        let too_large =
            || error!(Unsupported, "{} has a multipleOf that is too large to combine with others", self.what);
        let numbers = numbers.ok_or_else(too_large)?;
        let excludes_integers = subschemas.iter().any(|subschema| subschema.excludes_integers);
        let mut strings = Strings { length: count(subschemas, |subschema| subschema.length), ..Strings::default() };
        for Subschema { patterns, format, excluded, .. } in subschemas {
            strings.patterns.extend(patterns.iter().chain(format).cloned());
            strings.excluded.extend(excluded.iter().cloned());
        }

        let enums = Vec::from_iter(subschemas.iter().filter_map(|subschema| subschema.scalars.as_deref()));
        let (words, mut scalars) = ([Json::Null, true.into(), false.into()], Vec::new());
        for value in enums.first().copied().unwrap_or(&words) {
            self.spend(1 + enums.iter().skip(1).map(|others| others.len() / 8).sum::<usize>())?;
            let fits = match value {
                Json::Number(number) => {
                    let fits = |number: f64| numbers.contains(number) && !(excludes_integers && number.fract() == 0.0);
                    allow("number") && number.as_f64().is_some_and(fits)
                }
                Json::String(text) => allow("string") && strings.contains(text)?,
                _ => allow(if value.is_null() { "null" } else { "boolean" }),
            };
            if fits && enums.iter().skip(1).all(|others| has_scalar(others, value)) {
                self.spend(value.as_str().map_or(0, str::len) / 4)?;
                scalars.push(value.clone());
            }
        }
        let mut shapes = Vec::from_iter((!scalars.is_empty()).then_some(Shape::Scalars(scalars)));
        if enums.is_empty() {
            let has_numbers = !(numbers.is_empty() || numbers.is_integer && excludes_integers);
            shapes.extend((allow("number") && has_numbers).then_some(Shape::Numbers(numbers)));
            shapes.extend((allow("string") && self.has_any(&strings, &[])?).then_some(Shape::Strings(strings)));
            shapes.extend(allow("array").then(|| self.arrays(subschemas)).transpose()?);
            shapes.extend(allow("object").then(|| self.objects(subschemas)).transpose()?);
        }
        Ok(shapes)
    }

    /// Whether `strings` has a member other than these.
    pub fn has_any(&mut self, strings: &Strings, but: &[&str]) -> Result<bool> {
        let (has_any, work) = strings.have_any_but(but)?;
        self.spend(work).map(|()| has_any)
    }

    fn arrays(&mut self, subschemas: &[&Subschema]) -> Result<Shape> {
        let mut item = |index: usize| {
            self.union(
                subschemas
                    .iter()
                    .filter_map(|subschema| subschema.prefix_items.get(index).copied().or(subschema.items))
                    .collect(),
            )
        };
        let len = subschemas.iter().map(|subschema| subschema.prefix_items.len()).max().unwrap_or(0);
        let prefix = (0..len).map(&mut item).collect::<Result<_>>()?;
        Ok(Shape::Arrays(Arrays {
            count: count(subschemas, |subschema| subschema.item_count),
            prefix,
            rest: item(len)?,
            distinct: None,
        }))
    }

    /// `uniqueItems` can be enforced where the items have few values, as in a set of an `enum`.
    fn list_distinct_items(&mut self) {
        for (id, subschema) in std::mem::take(&mut self.unique_arrays) {
            let Shape::Arrays(Arrays { count, prefix, rest, .. }) = &self.shapes[id] else { continue };
            if count.max <= 1 {
                continue;
            }
            match (self.few_values(*rest).filter(|_| prefix.is_empty()), &mut self.shapes[id]) {
                (Some(values), Shape::Arrays(arrays)) => {
                    arrays.count.max = arrays.count.max.min(values.len() as u32);
                    arrays.distinct = Some(values);
                }
                _ => {
                    let reason = format!("which can only be enforced on items with at most {MAX_DISTINCT} values");
                    self.caveats.push((id..id + 1, subschema.caveat(self.what, "uniqueItems", &reason)));
                }
            }
        }
    }

    fn few_values(&self, union: UnionId) -> Option<Vec<Json>> {
        let mut values = Vec::new();
        for &shape in &self.unions[union] {
            let more = match &self.shapes[shape] {
                Shape::Scalars(scalars) => scalars.get(..=MAX_DISTINCT).unwrap_or(scalars).into(),
                Shape::Numbers(numbers @ Numbers { min, max, is_integer: true, .. })
                    if max - min <= MAX_DISTINCT as f64 =>
                {
                    let integers = (0..=MAX_DISTINCT).map(|step| min.ceil() + step as f64);
                    Vec::from_iter(integers.filter(|&integer| numbers.contains(integer)).map(Json::from))
                }
                _ => return None,
            };
            if more.len() > MAX_DISTINCT {
                return None;
            }
            for value in more {
                values.extend((!has_scalar(&values, &value)).then_some(value));
            }
            if values.len() > MAX_DISTINCT {
                return None;
            }
        }
        Some(values)
    }

    /// The caveats of those shapes that a value of the whole schema can have, each once.
    fn reachable_caveats(&mut self) -> Vec<LeftOut> {
        let (mut is_reached, mut unions) = (vec![false; self.shapes.len()], vec![0]);
        while let Some(union) = unions.pop() {
            for &shape in self.unions[union].iter().filter(|&&shape| !std::mem::replace(&mut is_reached[shape], true)) {
                unions.extend(self.shapes[shape].members());
            }
        }
        let mut paths = rustc_hash::FxHashSet::default();
        let reached = self.caveats.drain(..).filter(|(shapes, _)| is_reached[shapes.clone()].contains(&true));
        reached.map(|(_, caveat)| caveat).filter(|caveat| paths.insert(caveat.path.clone())).collect()
    }

    /// An object that requires itself, or a property that nothing fits, has no values.
    fn drop_impossible_shapes(&mut self) -> Result<()> {
        let (mut is_possible, mut has_values) = (vec![false; self.shapes.len()], vec![false; self.unions.len()]);
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            self.spend(self.unions.len())?;
            // What lies within a value mostly comes later, so this order settles soonest.
            for (union, shapes) in self.unions.iter().enumerate().rev() {
                for &shape in shapes {
                    is_possible[shape] = is_possible[shape] || self.shapes[shape].is_possible(&|id| has_values[id]);
                    has_grown |= is_possible[shape] && !std::mem::replace(&mut has_values[union], true);
                }
            }
        }
        self.unions.iter_mut().for_each(|shapes| shapes.retain(|&shape| is_possible[shape]));
        Ok(())
    }
}

fn add(list: &mut Vec<SubschemaId>, id: SubschemaId) {
    if !list.contains(&id) {
        list.push(id);
    }
}

pub fn count(subschemas: &[&Subschema], of: fn(&Subschema) -> Count) -> Count {
    subschemas.iter().map(|subschema| of(subschema)).fold(Count::default(), Count::intersection)
}
