//! A service that obeys each [`Job`] and prints what it does, for tests that signal or kill a process.
//! Its argument is a settings file.

use std::time::{SystemTime, UNIX_EPOCH};

use rabbit_listener::prelude::*;
use tests::script::Job;

#[rabbit_listener(queue = "${queue}")]
async fn work(Json(job): Json<Job>, meta: Meta) -> Result<(), Failure> {
    let report = |what| {
        let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        println!("{what} {} {} {} {micros}", job.id, job.key, meta.attempt());
    };
    report("start");
    if let Some(text) = meta.header::<&str>("panic") {
        panic!("{text}");
    }
    job.run(meta.attempt()).await?;
    report("done");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), rabbit_listener::Error> {
    let file = std::env::args().nth(1).expect("a settings file");
    ContainerFactory::new(Settings::from_file(file)?).run().await
}
