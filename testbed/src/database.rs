//! One PostgreSQL database for one test.

use std::process::Command;

use anyhow::Result;
use url::Url;

use crate::{install::PostgresInstall, postgres_url, run, unique_name};

/// An empty database, which is dropped with this value.
pub struct Database {
    server_url: String,
    name: String,
    url: Url,
}

impl Database {
    /// Creates a database on the shared server.
    pub fn fresh() -> Self {
        Self::fresh_on(&postgres_url())
    }

    /// Creates a database on the server at `server_url`.
    pub fn fresh_on(server_url: &str) -> Self {
        let name = unique_name("test");
        let mut url = Url::parse(server_url).expect("the PostgreSQL server's URL is valid");
        url.set_path(&name);
        psql(server_url, &format!("CREATE DATABASE {name}")).expect("the server creates a database");
        Self { server_url: server_url.to_owned(), name, url }
    }

    /// The database's URL.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    /// Runs `sql` and returns its rows, one a line, with `|` between columns.
    pub fn query(&self, sql: &str) -> String {
        psql(self.url.as_str(), sql).unwrap_or_else(|error| panic!("{sql}: {error:#}"))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = psql(&self.server_url, &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

fn psql(url: &str, sql: &str) -> Result<String> {
    let install = PostgresInstall::find()?;
    let options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--dbname", url, "--command", sql];
    Ok(run(Command::new(install.program("psql")).envs(install.environment()).args(options))?.trim_end().to_owned())
}
