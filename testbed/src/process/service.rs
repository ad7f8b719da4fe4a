use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::waiting::{PATIENCE, holds_within};

/// A program under test. Its output is collected, and it is killed when dropped.
pub struct Service {
    child: Child,
    stdout: Lines,
    stderr: Lines,
}

impl Service {
    /// Starts `command`. Panics if it cannot.
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("could not run {:?}: {error}", command.get_program()));
        let stdout = Lines::collect(child.stdout.take().expect("stdout is piped"));
        let stderr = Lines::collect(child.stderr.take().expect("stderr is piped"));
        Self { child, stdout, stderr }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether the process has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Sends a signal, such as [`Signal::TERM`]. Panics if the process has already exited.
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "the service exited before {signal:?}\n{}", self.recent_output());
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    /// Waits for the process to exit and for the last of its output.
    pub async fn wait(&mut self) -> ExitStatus {
        holds_within(PATIENCE, async || !self.is_running() && self.output_ended()).await;
        self.status().unwrap_or_else(|| panic!("the service still runs after {PATIENCE:?}\n{}", self.recent_output()))
    }

    /// Waits for a line of either stream that contains `text`, and returns it.
    pub async fn wait_for_line(&self, text: &str) -> String {
        let find = || self.stdout.find(text).or_else(|| self.stderr.find(text));
        holds_within(PATIENCE, async || self.output_ended() || find().is_some()).await;
        find().unwrap_or_else(|| panic!("the service did not print {text:?}\n{}", self.recent_output()))
    }

    /// The lines of standard output so far.
    pub fn stdout(&self) -> Vec<String> {
        self.stdout.lines.lock().clone()
    }

    /// The lines of standard error so far.
    pub fn stderr(&self) -> Vec<String> {
        self.stderr.lines.lock().clone()
    }

    /// The end of both streams, for a failure's message.
    pub fn recent_output(&self) -> String {
        format!("--- stdout\n{}\n--- stderr\n{}", self.stdout.recent(), self.stderr.recent())
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    fn output_ended(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("The last output of process {}:\n{}", self.id(), self.recent_output());
        }
    }
}

/// All that a stream has carried, which the length of the test bounds. The reader ends with the stream.
struct Lines {
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
}

impl Lines {
    fn collect(stream: impl Read + Send + 'static) -> Self {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let collected = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                collected.lock().push(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Self { lines, reader }
    }

    fn find(&self, text: &str) -> Option<String> {
        self.lines.lock().iter().find(|line| line.contains(text)).cloned()
    }

    fn recent(&self) -> String {
        let lines = self.lines.lock();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}
