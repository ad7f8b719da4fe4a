//! The tests that the docs name.

use std::{fs, path::Path};

#[test]
fn every_test_that_a_page_names_exists() {
    let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("suite");
    let from_spring = include_str!("../../docs/from-spring.md").split_once("## Spring's tests, and ours").unwrap().1;
    for page in [from_spring, include_str!("../../docs/guarantees.md")] {
        let names: Vec<_> = page.split('`').skip(1).step_by(2).filter_map(|code| code.rsplit_once("::")).collect();
        assert!(names.len() > 20);
        for (module, test) in names {
            let read = |ending| fs::read_to_string(suite.join(module.replace("::", "/") + ending));
            let source = read(".rs").or_else(|_| read("/mod.rs")).unwrap_or_default();
            assert!(source.contains(&format!("fn {test}(")), "the docs name {module}::{test}, which is gone");
        }
    }
}
