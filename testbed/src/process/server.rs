use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::waiting::until_ready;

/// Runs a server and signals it when standard input closes. The kernel closes that pipe however this process ends,
/// which no signal handler or destructor can promise. The last line ends what is left of the process group.
const LIFELINE: &str = r#"
signal=$1; shift
exec 3<&0
"$@" </dev/null 3<&- &
server=$!
{ read _ <&3; kill -s "$signal" "$server"; } &
wait "$server"
kill -s KILL 0
"#;

/// A server process that ends when this value is dropped or this process ends.
pub(crate) struct Server {
    shell: Child,
    log: PathBuf,
}

impl Server {
    /// The command for [`Server::start`]: `program`, to be ended by the signal of that name.
    pub(crate) fn command(program: &Path, signal: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", LIFELINE, "sh", signal]).arg(program).process_group(0);
        command
    }

    pub(crate) fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let shell = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { shell, log })
    }

    /// Blocks until `ready` accepts the log. The error holds the log.
    pub(crate) fn wait_until(&mut self, ready: impl Fn(&str) -> bool) -> Result<()> {
        until_ready(|| {
            ensure!(self.shell.try_wait()?.is_none(), "it exited");
            Ok(ready(&self.log()))
        })
        .with_context(|| format!("its log reads:\n{}", self.log()))
    }

    pub(crate) fn wait_for_exit(mut self) -> Result<()> {
        until_ready(|| Ok(self.shell.try_wait()?.is_some()))
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.shell.wait();
    }
}
