//! The integration tests: one binary, with a module for each topic. Run them with `cargo xtask test`.

mod test_tools;
