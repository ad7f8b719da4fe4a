//! The contenders that are written by hand on lapin: no retries, no recovery, no limits.

mod consume;
mod inbox;
mod send;

use anyhow::{Result, bail};
use bench_job::{Way, serve, stop_requested};
use lapin::{Connection, ConnectionProperties};

fn main() -> Result<()> {
    serve(async |job| {
        let connection = Connection::connect(&job.url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        let working = async {
            match job.way {
                Way::Json => consume::ack_each(&channel).await,
                Way::NoAck => consume::never_ack(&channel).await,
                Way::Batch => consume::batches(&channel).await,
                Way::Dispatch => consume::dispatch(&channel).await,
                Way::Inbox => inbox::store_each(&channel).await,
                Way::Publish => send::publish(&channel).await,
                Way::Rpc => send::call_and_answer(&channel, &connection.create_channel().await?).await,
                other => bail!("there is no lapin loop for {other:?}"),
            }
        };
        tokio::select! {
            Err(error) = working => return Err(error),
            () = stop_requested() => {}
        }
        Ok(connection.close(200, "done".into()).await?)
    })
}
