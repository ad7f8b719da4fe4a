use std::{collections::HashSet, fmt};

use listener_config::SettingsError;

/// Why a service could not start or go on, or why a change was refused. It holds every problem that was found.
#[derive(Clone)]
pub struct Error {
    problems: Vec<String>,
}

impl Error {
    /// One message per problem, each with its remedy. Never empty.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// An error with one problem.
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problems: vec![problem.into()] }
    }

    pub(super) fn unless_empty(mut problems: Vec<String>) -> Result<(), Self> {
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        if problems.is_empty() { Ok(()) } else { Err(Self { problems }) }
    }
}

impl From<SettingsError> for Error {
    fn from(error: SettingsError) -> Self {
        Self { problems: error.problems().to_vec() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problems.as_slice() {
            [only] => f.write_str(only),
            all => write!(f, "{} problems:\n  - {}", all.len(), all.join("\n  - ")),
        }
    }
}

// `main` prints a returned error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
