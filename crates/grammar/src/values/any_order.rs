//! The rules for members that may come in any order, but only once. A context-free grammar would need a rule for each
//! subset of them, so these rules carry 64 bits of state.

use super::notation::KeyOrder;
use crate::regex::UNBOUNDED;
use crate::rules::{RuleSet, Symbol, UncountedKeys};
use crate::schema::Count;
use llguidance::earley::{ParamCond as Condition, ParamExpr as Change, ParamRef as Bits, ParamValue};

/// Each takes a bit. Any more required members than this come in their listed order.
const MAX_UNORDERED: usize = 32;

/// The symbols for a key with its value, or for an item of a set.
pub struct Members {
    pub required: Vec<Symbol>,
    pub optional: Vec<Symbol>,
    pub unlisted: Option<Symbol>,
}

impl Members {
    /// The members, and the closing bracket. The state has three parts: the required members so far, as a count or as a bit
    /// for each; a count of the `others` if that matters; and a bit for each optional member for as long as the bits last.
    pub fn in_any_order(
        &self,
        rules: &mut RuleSet,
        order: KeyOrder,
        others: Count,
        [comma, close]: [Symbol; 2],
    ) -> Symbol {
        let width = |largest: u32| (u32::BITS - largest.leading_zeros()).max(1) as u8;
        let (required, is_counted) = (self.required.len() as u32, others != Count::default());
        let is_unordered = order == KeyOrder::Any && (2..=MAX_UNORDERED).contains(&self.required.len());
        let all_required = if is_unordered { u32::MAX >> (32 - required) } else { required };
        let first_bit = width(all_required) + width(if others.max == UNBOUNDED { others.min } else { others.max });
        let (required_bits, other_count) =
            (Bits::new(0, width(all_required)), Bits::new(width(all_required), first_bit));
        let (tracked, repeatable) = self.optional.split_at(self.optional.len().min(64 - usize::from(first_bit)));
        if !repeatable.is_empty() {
            rules.note_uncounted(UncountedKeys::Limited);
        }

        let value = |number: u32| ParamValue(number.into());
        let and = |a: &Condition, b: Condition| Condition::And(a.clone().into(), b.into());
        let (is_clear, set) =
            (|bit| Condition::EQ(Bits::single_bit(bit), value(0)), |bit: u8| Change::BitOr(ParamValue(1 << bit)));
        let has_required = Condition::EQ(required_bits, value(all_required));
        let is_below_max = Condition::LT(other_count, value(others.max));

        // `next` derives a member and all that follows, and `after` what follows a member. `counted` is `after` for a
        // member that is not required, which it first counts. A count stops at the most that its bits hold.
        let [next, after] = [(); 2].map(|()| rules.symbol_with_state());
        let counted = if is_counted { rules.symbol_with_state() } else { after };
        if is_counted {
            rules.define_if(counted, Condition::True, &[], Some((after, Change::Incr(other_count))));
        }
        for (index, &member) in (0..).zip(&self.required) {
            let (is_due, change) = match is_unordered {
                true => (is_clear(index as u8), set(index as u8)),
                false => (Condition::EQ(required_bits, value(index)), Change::Incr(required_bits)),
            };
            rules.define_if(next, is_due, &[member], Some((after, change)));
        }
        for (bit, &member) in (first_bit..).zip(tracked) {
            rules.define_if(next, and(&is_below_max, is_clear(bit)), &[member], Some((counted, set(bit))));
        }
        let unlisted = self.unlisted.iter().map(|member| (member, and(&is_below_max, has_required.clone())));
        for (&member, condition) in repeatable.iter().map(|member| (member, is_below_max.clone())).chain(unlisted) {
            rules.define_if(next, condition, &[member], Some((counted, Change::SelfRef)));
        }

        // A comma is only allowed where a member can follow it.
        let mut has_more = Condition::NE(required_bits, value(all_required));
        if !repeatable.is_empty() || self.unlisted.is_some() {
            has_more = Condition::Or(has_more.into(), is_below_max.into());
        } else if !tracked.is_empty() {
            let bits = Bits::new(first_bit, first_bit + tracked.len() as u8);
            has_more = Condition::Or(
                has_more.into(),
                and(&is_below_max, Condition::BitCountLT(bits, tracked.len() as u8)).into(),
            );
        }
        rules.define_if(after, has_more, &[comma], Some((next, Change::SelfRef)));
        rules.define_if(after, and(&has_required, Condition::GE(other_count, value(others.min))), &[close], None);

        let start = rules.symbol();
        rules.define_if(start, Condition::True, &[], Some((next, Change::Const(value(0)))));
        if required == 0 && others.min == 0 {
            rules.define(start, &[close]);
        }
        start
    }
}
