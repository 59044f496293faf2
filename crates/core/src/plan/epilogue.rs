//! The operations that a back end can fold into the mat-muls before them.

use super::{Activation, Op, Product, Value};

/// What a mat-mul's kernel does with its sums.
#[derive(Clone, Copy)]
pub enum Epilogue {
    Store,
    Activate(Activation),
    /// The first product is activated and multiplied by the second.
    Gate(Activation),
    /// The only product is added to this value.
    Add(Value),
}

impl Epilogue {
    /// The epilogue that does the work of `op`, which comes just after the products. They read `inputs`. `is_spent` says
    /// whether `op` is the last to use a value.
    pub fn of(op: &Op, products: &[Product], inputs: &[Value], is_spent: impl Fn(Value) -> bool) -> Option<Self> {
        match (op, products) {
            (&Op::Activate { target, function, factor: None }, [only]) if target == only.out => {
                Some(Self::Activate(function))
            }
            (&Op::Activate { target, function, factor: Some(factor) }, [gate, up])
                if target == gate.out && factor == up.out && is_spent(factor) =>
            {
                Some(Self::Gate(function))
            }
            (&Op::Add { target, addend }, [only])
                if addend == only.out && is_spent(addend) && !inputs.contains(&target) =>
            {
                Some(Self::Add(target))
            }
            _ => None,
        }
    }

    /// The value that it changes, besides the products' own.
    pub fn target(self) -> Option<Value> {
        if let Self::Add(target) = self { Some(target) } else { None }
    }
}
