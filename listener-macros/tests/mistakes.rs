//! Each likely mistake gets an error on the user's own tokens that says what to write.
//!
//! After a deliberate change, `TRYBUILD=overwrite cargo test -p listener-macros` rewrites the expected errors.

#[test]
fn each_mistake_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
