//! A body format of your own, here Protobuf: `cargo run -p protobuf-body`.

use rabbit_listener::{
    BoxError,
    extend::{FromBody, HandlerResult, Success},
    prelude::*,
};

/// Like `Json<T>`: an argument, an item of a `Batch`, and a reply.
struct Protobuf<T>(T);

impl<T: prost::Message + Default + 'static> FromBody for Protobuf<T> {
    fn from_body(meta: &Meta) -> Result<Self, Failure> {
        // `content` has undone any compression. `undecodable` dead-letters at once, since no retry can help.
        T::decode(meta.content()?.bytes()).map(Self).map_err(Failure::undecodable)
    }
}

impl<T: prost::Message> HandlerResult<()> for Protobuf<T> {
    fn into_success(self) -> Result<Success, Failure> {
        Message::from(self).into_success()
    }
}

impl<T: prost::Message> From<Protobuf<T>> for Message {
    fn from(Protobuf(value): Protobuf<T>) -> Self {
        Self::bytes(value.encode_to_vec()).content_type("application/protobuf")
    }
}

/// `prost-build` makes such types from a `.proto` file.
#[derive(prost::Message)]
struct Reading {
    #[prost(string, tag = "1")]
    sensor: String,
    #[prost(double, tag = "2")]
    celsius: f64,
}

#[derive(prost::Message)]
struct Verdict {
    #[prost(bool, tag = "1")]
    too_warm: bool,
}

#[rabbit_listener(queue = "example.readings", declare)]
async fn judge(Protobuf(reading): Protobuf<Reading>) -> Protobuf<Verdict> {
    Protobuf(Verdict { too_warm: reading.celsius > 8.0 })
}

fn reading(celsius: f64) -> Message {
    Message::from(Protobuf(Reading { sensor: "fridge".into(), celsius })).to_queue("example.readings")
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let containers = ContainerFactory::new(Settings::load()?).start().await?;
    for celsius in [4.5, 11.0] {
        let reply = containers.publisher().request(reading(celsius)).await?;
        println!("{celsius} °C: {:?}", <Verdict as prost::Message>::decode(reply.bytes()?)?);
    }
    Ok(containers.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use rabbit_listener::{DeadLetterReason, testing::TestService};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reading_is_answered_and_anything_else_is_dead_lettered() -> Result<(), BoxError> {
        let service = TestService::start(ContainerFactory::new(Settings::default())).await?;

        let report = service.request(reading(11.0)).await;
        assert!(<Verdict as prost::Message>::decode(report.reply().body.clone())?.too_warm);

        let report = service.send(Message::json(&11.0)?.to_queue("example.readings")).await;
        assert_eq!(report.dead_letters[0].reason, DeadLetterReason::Undecodable);
        Ok(())
    }
}
