use std::{collections::HashSet, fmt};

/// Everything that is wrong with the settings. No problem quotes a password.
#[derive(Clone)]
pub struct SettingsError {
    problems: Vec<String>,
}

impl SettingsError {
    /// One message per problem, each naming the place and the remedy. Never empty.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(crate) fn new(problem: String) -> Self {
        Self { problems: vec![printable(&problem)] }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 100;
        let all = self.problems.as_slice();
        if let [only] = all {
            return f.write_str(only);
        }
        write!(f, "{} problems in the settings:", all.len())?;
        all.iter().take(MOST_SHOWN).try_for_each(|problem| write!(f, "\n  - {problem}"))?;
        if all.len() > MOST_SHOWN { write!(f, "\n  and {} more", all.len() - MOST_SHOWN) } else { Ok(()) }
    }
}

// `main` prints a returned error with `Debug`.
impl fmt::Debug for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for SettingsError {}

/// Collects what binding has to say, so that it is all reported together.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    pub(crate) problems: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Findings {
    /// The warnings, unless there is a problem.
    pub(crate) fn finish(self) -> Result<Vec<String>, SettingsError> {
        if self.problems.is_empty() {
            Ok(distinct(&self.warnings))
        } else {
            Err(SettingsError { problems: distinct(&self.problems) })
        }
    }
}

fn distinct(messages: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    messages.iter().filter(|message| seen.insert(*message)).map(|message| printable(message)).collect()
}

/// Escapes control characters, so that text from a file cannot forge a log line or drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe
}

/// A value as a message may show it: short, and hidden if it could hold credentials.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    // A slip of indentation folds the next line, which may be the password's, into a value.
    if text.contains('@') || text.contains("://") || text.to_lowercase().contains("password") {
        return "a value that is not shown".into();
    }
    let cut = if text.chars().count() > LONGEST { "…" } else { "" };
    format!("`{}{cut}`", text.chars().take(LONGEST).collect::<String>())
}
