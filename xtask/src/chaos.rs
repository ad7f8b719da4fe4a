//! `cargo xtask chaos`.

use anyhow::Result;

use crate::cargo::{cargo, succeed};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// Build without optimizations, which is quicker for a small run
    #[arg(long)]
    debug: bool,
    /// The options of the run, which --help lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let profile = ["--profile", if options.debug { "dev" } else { "release" }];
    let packages = ["--package", "chaos-consumer", "--package", "chaos-conductor"];
    let mut build = cargo();
    succeed(build.arg("build").args(profile).args(packages), "the programs of the chaos run do not build")?;
    let folder = if options.debug { "debug" } else { "release" };
    // xtask itself is in the target folder's `debug`.
    let conductor = std::env::current_exe()?.with_file_name("..").join(folder).join("chaos-conductor");
    succeed(std::process::Command::new(conductor).args(&options.options), "the chaos run failed")
}
