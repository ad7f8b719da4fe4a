//! `cargo xtask interop`: our service beside a Spring Boot one and a pika client, on a real broker.
//!
//! Each program prints `seen<tab>scenario<tab>value` for what reaches it, and `shown<tab>text` for the reader.

mod scenarios;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testbed::{Broker, PATIENCE, Service, unique_name};

use self::scenarios::SCENARIOS;
use crate::cargo::{cargo, root, succeed};

const PIKA: &str = "pika==1.3.2";

/// After the last expected line, a call too many has this long to show. The services retry within 200 ms.
const AFTERMATH: Duration = Duration::from_secs(2);

pub(crate) fn run() -> Result<()> {
    let (folder, built) = (root().join("interop"), root().join("target/interop"));
    build(&folder, &built)?;

    let broker = env::var_os("AMQP_URL").is_none().then(|| Broker::options().start()).transpose()?;
    let run = unique_name("interop");
    let start = |command: &mut Command| {
        command.envs(broker.as_ref().map(|broker| ("AMQP_URL", broker.url())));
        Service::spawn(command.current_dir(&folder).env("INTEROP_RUN", &run))
    };

    let mut ours = start(&mut Command::new(our_service()));
    wait(|| !ours.is_running() || ours.stdout().iter().any(|line| line == "listening"));
    ensure!(ours.is_running(), "our service did not start\n{}", ours.recent_output());
    let spring =
        start(Command::new("java").arg("-XX:TieredStopAtLevel=1").arg("-jar").arg(built.join("spring/service.jar")));
    let pika = start(Command::new("python3").arg("pika_client.py").env("PYTHONPATH", built.join(PIKA)));

    let mut programs = [("our service", ours), ("the Spring service", spring), ("the pika client", pika)];
    wait(|| {
        let service_has_ended = programs[..2].iter_mut().any(|(_, service)| !service.is_running());
        service_has_ended || SCENARIOS.iter().all(|(name, expected)| seen(&programs, name).len() >= expected.len())
    });
    thread::sleep(AFTERMATH);
    judge(&programs)
}

fn build(folder: &Path, built: &Path) -> Result<()> {
    succeed(cargo().args(["build", "--package", "interop"]), "our service does not build")?;
    succeed(
        Command::new("mvn").args(["--quiet", "--batch-mode", "package"]).current_dir(folder.join("spring")),
        "the Spring service does not build. It needs Maven and JDK 17 or later",
    )?;
    if !built.join(PIKA).exists() {
        succeed(
            Command::new("python3").args(["-m", "pip", "install", "--quiet", PIKA, "--target"]).arg(built.join(PIKA)),
            "pika could not be installed. It needs Python 3 with pip",
        )?;
    }
    Ok(())
}

/// Cargo put it beside this program.
fn our_service() -> PathBuf {
    env::current_exe().expect("a running program has a path").with_file_name("interop")
}

/// Gives up silently: what is missing then is reported by the caller.
fn wait(mut is_over: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_over() && started.elapsed() < 2 * PATIENCE {
        thread::sleep(Duration::from_millis(200));
    }
}

fn seen(programs: &[(&str, Service)], scenario: &str) -> Vec<String> {
    lines_after(programs, &format!("seen\t{scenario}\t"))
}

fn lines_after(programs: &[(&str, Service)], start: &str) -> Vec<String> {
    let lines = programs.iter().flat_map(|(_, program)| program.stdout());
    lines.filter_map(|line| line.strip_prefix(start).map(str::to_owned)).collect()
}

fn judge(programs: &[(&str, Service)]) -> Result<()> {
    let mut failed = 0;
    for (name, expected) in SCENARIOS {
        let seen = seen(programs, name);
        if seen == *expected {
            println!("ok      {name}");
        } else {
            println!("FAILED  {name}\n        expected {expected:?}\n        seen     {seen:?}");
            failed += 1;
        }
    }
    let mut steps = lines_after(programs, "shown\t");
    steps.sort();
    println!("\n{}\n", steps.join("\n"));
    for (name, program) in programs.iter().filter(|_| failed > 0) {
        eprintln!("\nThe last output of {name}:\n{}", program.recent_output());
    }
    ensure!(failed == 0, "{failed} of {} scenarios failed", SCENARIOS.len());
    println!("All {} scenarios passed.", SCENARIOS.len());
    Ok(())
}
