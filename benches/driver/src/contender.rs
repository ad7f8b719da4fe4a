//! The programs under test, and the conversation with one of them.

use std::{env, fs, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use bench_job::{Job, Report};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

const LONGEST_ANSWER: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Program {
    /// rabbit-listener
    Ours,
    Spring,
    Ruststream,
    Shove,
    /// Everything that is written by hand on lapin, the no-ack limit included
    Lapin,
}

impl Program {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ours => "rabbit-listener",
            Self::Spring => "Spring Boot",
            Self::Ruststream => "ruststream",
            Self::Shove => "shove",
            Self::Lapin => "plain lapin loop",
        }
    }

    fn command(self) -> Result<Command> {
        let binary = match self {
            Self::Ours => "bench-rabbit-listener",
            Self::Ruststream => "bench-ruststream",
            Self::Shove => "bench-shove",
            Self::Lapin => "bench-lapin",
            Self::Spring => {
                let mut java = Command::new("java");
                java.arg("-jar").arg(crate::folder().join("target/spring/bench-spring.jar"));
                return Ok(java);
            }
        };
        Ok(Command::new(env::current_exe()?.with_file_name(binary)))
    }
}

pub(crate) fn build_spring() -> Result<()> {
    eprintln!("Building the Spring Boot contender");
    let mut maven = std::process::Command::new("mvn");
    let remedy = "the Spring Boot contender needs Maven and JDK 17 or later; install them, or leave it out with --only";
    testbed::run(maven.args(["--batch-mode", "--quiet", "package"]).current_dir(crate::folder().join("spring")))
        .context(remedy)
        .map(drop)
}

/// A contender's process, which is killed when this is dropped.
pub(crate) struct Contender {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Contender {
    pub(crate) fn spawn(program: Program) -> Result<Self> {
        let mut command = program.command()?;
        // Settings in the environment would reach past the job, and could name another broker.
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned.with_context(|| format!("could not start {}", program.name()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, input, output: BufReader::new(output).lines() })
    }

    pub(crate) async fn prepare(&mut self, job: &Job) -> Result<()> {
        self.expect(&serde_json::to_string(job)?, "ready").await
    }

    pub(crate) async fn start(&mut self) -> Result<()> {
        self.tell("start").await
    }

    pub(crate) async fn report(&mut self) -> Result<Report> {
        Ok(serde_json::from_str(&self.ask("report").await?)?)
    }

    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.expect("stop", "stopped").await
    }

    /// The most resident memory that the process has had.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id().context("it has exited")?))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(kibibytes.context("it has exited")?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    async fn expect(&mut self, line: &str, expected: &str) -> Result<()> {
        let answer = self.ask(line).await?;
        ensure!(answer == expected, "the contender said {answer:?} instead of {expected:?}");
        Ok(())
    }

    async fn ask(&mut self, line: &str) -> Result<String> {
        self.tell(line).await?;
        let answer = timeout(LONGEST_ANSWER, self.output.next_line()).await.context("the contender does not answer")?;
        answer?.context("the contender has exited")
    }

    async fn tell(&mut self, line: &str) -> Result<()> {
        self.input.write_all(format!("{line}\n").as_bytes()).await.context("the contender has exited")
    }
}
