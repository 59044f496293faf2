//! Python takes each argument by its position or by its name, and minijinja's own filters often only in one way.

use super::limits::failure;
use minijinja::value::{Kwargs, from_args};
use minijinja::{Error, Value};

/// The value of each parameter. One that is absent or none is `None`.
pub fn bind<const N: usize>(given: &[Value], names: [&str; N]) -> Result<[Option<Value>; N], Error> {
    let mut bound = [const { None }; N];
    bind_into(given, &names, &mut bound).map(|()| bound)
}

fn bind_into(given: &[Value], names: &[&str], bound: &mut [Option<Value>]) -> Result<(), Error> {
    let (by_position, by_name): (&[Value], Kwargs) = from_args(given)?;
    if by_position.len() > names.len() {
        return Err(failure("too many arguments"));
    }
    for (index, name) in names.iter().enumerate() {
        let value = by_position.get(index).cloned().or(by_name.get::<Option<Value>>(name)?);
        bound[index] = value.filter(|value| !value.is_none());
    }
    by_name.assert_all_used()
}

pub fn is_true(argument: &Option<Value>) -> bool {
    argument.as_ref().is_some_and(Value::is_true)
}

pub fn integer(argument: Option<Value>, absent: i64) -> Result<i64, Error> {
    argument.map_or(Ok(absent), i64::try_from)
}

pub fn text<'a>(argument: &'a Option<Value>, absent: &'a str) -> Result<&'a str, Error> {
    argument.as_ref().map_or(Some(absent), Value::as_str).ok_or_else(|| failure("an argument is not a string"))
}
