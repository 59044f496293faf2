//! Schemas from outside, and thousands of random ones. Each script says what it holds the grammars to.

use crate::support::schemas::judge;

/// `tests/grammars/values.rs` runs the first of these.
#[test]
fn the_grammars_of_2000_random_schemas_agree_with_ajv() {
    std::thread::scope(|scope| {
        for seeds in [["0", "1000"], ["1000", "2000"]] {
            scope.spawn(move || judge("tests/support/schemas/random.mjs", &seeds));
        }
    });
}

#[test]
fn schemas_from_zod_pydantic_and_typebox_are_enforced() {
    judge("tests/reference/schemas/generated.mjs", &[]);
}

#[test]
fn no_invalid_value_of_the_json_schema_test_suite_is_allowed() {
    judge("tests/reference/schemas/suite.mjs", &[]);
}
