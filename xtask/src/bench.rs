//! `cargo xtask bench`. The benchmark is a workspace of its own, in `benches`; this builds it and runs its driver.

use anyhow::{Result, ensure};

use crate::cargo::{cargo, root, succeed};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// Workloads and options, which --help lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc and uses timerfd, so it needs Linux");
    let mut build = cargo();
    build.current_dir(root().join("benches")).args(["build", "--release", "--workspace", "--target-dir", "target"]);
    succeed(&mut build, "the benchmark does not build")?;
    let mut driver = std::process::Command::new(root().join("benches/target/release/bench-driver"));
    succeed(driver.args(&options.arguments), "the benchmark failed")
}
