//! A request and its reply: `cargo run -p rpc`.

use rabbit_listener::{BoxError, prelude::*};
use serde::{Deserialize, Serialize};

const REQUESTS: &str = "example.quotes";

#[derive(Deserialize, Serialize)]
struct Parcel {
    grams: u32,
}

/// A refusal is an answer too. An `Err` would dead-letter the request and leave the caller waiting.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
enum Quote {
    Cents(u32),
    TooHeavy,
}

#[rabbit_listener(queue = REQUESTS, declare, concurrency = "1-8")]
async fn quote(Json(parcel): Json<Parcel>) -> Json<Quote> {
    Json(if parcel.grams > 30_000 { Quote::TooHeavy } else { Quote::Cents(400 + parcel.grams / 10) })
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let settings = Settings::load()?;
    let containers = ContainerFactory::new(settings.clone()).start().await?;

    // The caller would be another service, which needs nothing but a publisher.
    let caller = Publisher::connect(&settings);
    for grams in [250, 12_000, 45_000] {
        let reply = caller.request(Message::json(&Parcel { grams })?.to_queue(REQUESTS)).await?;
        println!("{grams} g: {:?}", reply.json::<Quote>()?);
    }
    caller.close().await;
    Ok(containers.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use rabbit_listener::testing::TestService;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn every_parcel_gets_an_answer() -> Result<(), BoxError> {
        let service = TestService::start(ContainerFactory::new(Settings::default())).await?;
        for (grams, expected) in [(250, Quote::Cents(425)), (45_000, Quote::TooHeavy)] {
            let report = service.request(Message::json(&Parcel { grams })?.to_queue(REQUESTS)).await;
            assert_eq!(report.reply().json::<Quote>(), expected);
        }
        Ok(())
    }
}
