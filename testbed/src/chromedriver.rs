use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    Port,
    install::{chromium_tree, libraries},
    process::Server,
};

/// A WebDriver server for headless Chromium. Its browsers end with it.
pub struct Chromedriver {
    _server: Server,
    _folder: TempDir,
    port: Port,
    tree: Option<PathBuf>,
}

impl Chromedriver {
    /// Installs it if need be, and waits until it listens.
    pub fn start() -> Result<Self> {
        let (tree, port, folder) = (chromium_tree()?, Port::reserve()?, tempfile::tempdir()?);
        let programs = tree.as_ref().map(|tree| tree.join("usr/bin"));
        let mut command = Server::command(&programs.as_deref().unwrap_or(Path::new("")).join("chromedriver"), "TERM");
        command.arg(format!("--port={port}")).env("TMPDIR", folder.path());
        if let Some(tree) = &tree {
            let libraries = PathBuf::from(libraries(tree));
            let all = [libraries.join("pulseaudio"), tree.join("usr/lib/chromium"), libraries];
            command.env("LD_LIBRARY_PATH", std::env::join_paths(all)?);
        }
        let mut server = Server::start(&mut command, folder.path().join("log"))?;
        server.wait_until(|_| port.is_open()).context("chromedriver did not start")?;
        Ok(Self { _server: server, _folder: folder, port, tree })
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The browser to ask it for, unless it finds the system's by itself.
    pub fn browser(&self) -> Option<PathBuf> {
        self.tree.as_ref().map(|tree| tree.join("usr/lib/chromium/chromium"))
    }

    /// The arguments for a headless browser that keeps off the network.
    pub fn arguments(&self) -> Vec<&'static str> {
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";
        // Chromium's sandbox refuses root.
        quiet.split(' ').chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect()
    }
}
