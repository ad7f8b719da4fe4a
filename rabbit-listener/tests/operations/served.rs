//! A service with its admin server, on a real queue.

use rabbit_listener::prelude::*;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use testbed::{Client, Port, QueueType, amqp_url};

pub(crate) struct Served {
    pub(crate) containers: Containers,
    pub(crate) broker: Client,
    pub(crate) queue: String,
    pub(crate) port: Port,
}

impl Served {
    /// `listener` gets the name of a fresh queue.
    pub(crate) async fn start(more: &[(&str, &str)], listener: impl FnOnce(&str) -> Listener) -> Self {
        let (broker, port) = (Client::connect().await, Port::reserve().unwrap());
        let queue = broker.fresh_queue("admin", QueueType::Classic).await;
        let settings = more.iter().fold(settings(&port), |settings, (key, value)| settings.with(key, value).unwrap());
        let containers = ContainerFactory::new(settings).listener(listener(&queue)).start().await.unwrap();
        containers.ready().await.unwrap();
        Self { containers, broker, queue, port }
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, Value) {
        answer(request(&self.port, Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        answer(request(&self.port, Method::POST, path).json(&body)).await
    }
}

pub(crate) fn settings(port: &Port) -> Settings {
    let settings = Settings::default().with("addresses", amqp_url()).unwrap();
    settings.with("admin.address", format!("127.0.0.1:{port}")).unwrap()
}

pub(crate) fn request(port: &Port, method: Method, path: &str) -> RequestBuilder {
    reqwest::Client::builder().no_proxy().build().unwrap().request(method, format!("http://127.0.0.1:{port}{path}"))
}

/// The status and the body. One that is not JSON comes as a string, and status 0 means that nothing answered.
pub(crate) async fn answer(request: RequestBuilder) -> (u16, Value) {
    let Ok(response) = request.send().await else { return (0, Value::Null) };
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}
