//! `cargo xtask payments`.

use anyhow::Result;

use crate::test;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many payments to send, a tenth of them twice
    #[arg(long, default_value_t = 50_000)]
    payments: u32,
    /// How often to kill one of the two instances
    #[arg(long, default_value_t = 20)]
    kills: u32,
}

pub(crate) fn run(Options { payments, kills }: &Options) -> Result<()> {
    let arguments = ["-p", "tests", "--test", "suite", "databases::crashes", "--", "--nocapture"];
    test::run_with(
        &test::Options::only(&arguments),
        &[("PAYMENTS", payments.to_string()), ("KILLS", kills.to_string())],
    )
}
