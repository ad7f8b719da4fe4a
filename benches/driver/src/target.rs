//! A target: one row's figure, as a ratio to something measured in the same run.

use crate::{
    comparison::Entry,
    results::{Figure, Rows},
};

pub(crate) struct Target {
    subject: String,
    figure: Figure,
    base: Base,
    /// What the base is called, such as "the best peer's".
    base_name: String,
    bound: f64,
    is_floor: bool,
}

enum Base {
    /// The figure stands alone.
    Unit,
    Constant(f64),
    /// The same figure of the fastest of these rows.
    Fastest(Vec<String>),
}

/// A target beside what was measured.
pub(crate) struct Verdict {
    pub(crate) what: String,
    pub(crate) target: String,
    pub(crate) measured: String,
    pub(crate) is_met: bool,
}

impl Target {
    pub(crate) fn at_least(subject: &Entry, figure: Figure, bound: f64) -> Self {
        Self { subject: subject.name(), figure, base: Base::Unit, base_name: String::new(), bound, is_floor: true }
    }

    pub(crate) fn at_most(subject: &Entry, figure: Figure, bound: f64) -> Self {
        Self { is_floor: false, ..Self::at_least(subject, figure, bound) }
    }

    pub(crate) fn times(self, name: impl Into<String>, constant: f64) -> Self {
        Self { base: Base::Constant(constant), base_name: name.into(), ..self }
    }

    pub(crate) fn times_row(self, name: &str, row: &Entry) -> Self {
        self.times_fastest(name, std::slice::from_ref(row))
    }

    pub(crate) fn times_fastest(self, name: &str, rows: &[Entry]) -> Self {
        Self { base: Base::Fastest(rows.iter().map(Entry::name).collect()), base_name: name.into(), ..self }
    }

    /// Nothing, unless every row that it depends on was measured.
    pub(crate) fn judge(&self, rows: &Rows) -> Option<Verdict> {
        let median = |row: &String, figure: Figure| Some(figure.spread(rows.get(row)?).median);
        let base = match &self.base {
            Base::Unit => 1.0,
            Base::Constant(constant) => *constant,
            Base::Fastest(names) => {
                let rates = names.iter().map(|name| Some((median(name, Figure::Rate)?, name)));
                let (_, fastest) = rates.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
                median(fastest, self.figure)?
            }
        };
        let value = median(&self.subject, self.figure)? / base;
        let (sign, is_met) = if self.is_floor { ("≥", value >= self.bound) } else { ("≤", value <= self.bound) };
        let (target, measured) = match self.base {
            Base::Unit => (format!("{sign} {}", self.bound), self.figure.show(value)),
            _ => (format!("{sign} {}× {}", self.bound, self.base_name), format!("{value:.2}×")),
        };
        let variant = self.subject.split_once(", ").map(|(_, variant)| format!(" ({variant})")).unwrap_or_default();
        Some(Verdict { what: format!("{}{variant}", self.figure.heading()), target, measured, is_met })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{contender::Program, load::Load, results::Sample};

    #[test]
    fn a_ratio_takes_medians_of_the_fastest_row_and_needs_every_row() {
        let ours = Entry::new(Load::backlog(1));
        let peers = [ours.by(Program::Spring), ours.by(Program::Shove)];
        let runs = |rates: &[f64]| rates.iter().map(|&rate| Sample { rate, ..Sample::default() }).collect();
        let mut rows = Rows::from([(ours.name(), runs(&[90.0, 900.0, 60.0])), (peers[0].name(), runs(&[30.0]))]);
        let target = Target::at_least(&ours, Figure::Rate, 2.0).times_fastest("the best peer's", &peers);
        assert!(target.judge(&rows).is_none());

        for (rate, measured, is_met) in [(10.0, "3.00×", true), (50.0, "1.80×", false)] {
            rows.insert(peers[1].name(), runs(&[rate]));
            let verdict = target.judge(&rows).unwrap();
            assert_eq!((verdict.measured.as_str(), verdict.is_met), (measured, is_met));
        }
    }
}
