//! A message that says what its handler should do.

use std::time::Duration;

use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub id: u32,
    pub key: u32,
    /// How long each call takes.
    pub millis: u64,
    /// How many attempts meet the fault before one succeeds.
    pub failures: u32,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Fault {
    #[default]
    Transient,
    Permanent,
    Panic,
    Hang,
    Abort,
    RetryAfter(Duration),
    BackOff(Duration),
}

pub fn job(id: u32) -> Job {
    Job { id, ..Job::default() }
}

impl Job {
    pub fn key(self, key: u32) -> Self {
        Self { key, ..self }
    }

    pub fn takes(self, millis: u64) -> Self {
        Self { millis, ..self }
    }

    pub fn fails(self, failures: u32) -> Self {
        Self { failures, ..self }
    }

    pub fn once(self, fault: Fault) -> Self {
        Self { failures: 1, fault, ..self }
    }

    pub fn always(self, fault: Fault) -> Self {
        Self { failures: u32::MAX, fault, ..self }
    }

    pub fn json(self) -> String {
        serde_json::to_string(&self).expect("a job is JSON")
    }

    pub async fn run(self, attempt: u32) -> Result<(), Failure> {
        if self.millis > 0 {
            tokio::time::sleep(Duration::from_millis(self.millis)).await;
        }
        let error = format!("job {} failed", self.id);
        match self.fault {
            _ if attempt > self.failures => Ok(()),
            Fault::Transient => Err(Failure::transient(error)),
            Fault::Permanent => Err(Failure::permanent(error)),
            // Without the panic hook, which would print a backtrace for each.
            Fault::Panic => std::panic::resume_unwind(Box::new(error)),
            Fault::Hang => std::future::pending().await,
            Fault::Abort => std::process::abort(),
            Fault::RetryAfter(wait) => Err(Failure::retry_after(wait, error)),
            Fault::BackOff(wait) => Err(Failure::back_off(wait, error)),
        }
    }
}

impl From<Job> for testbed::Message {
    fn from(job: Job) -> Self {
        job.json().into()
    }
}
