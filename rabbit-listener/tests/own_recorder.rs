//! A program that installs its own recorder. A process has only one, so this is a binary of its own.

use metrics_exporter_prometheus::PrometheusBuilder;
use rabbit_listener::{prelude::*, testing::MemoryBroker};
use testbed::eventually;

/// Returns when its listener has handled three messages.
async fn three_handled(id: &str, settings: Settings) -> Containers {
    let factory = ContainerFactory::new(settings).broker(MemoryBroker::new().client());
    let containers = factory.listener(Listener::new(id, "q", async || ()).declare()).start().await.unwrap();
    containers.publisher().send_all(["a", "b", "c"].map(|text| Message::text(text).to_queue("q"))).await;
    eventually("three successes", async || containers.status().listeners[0].counts.succeeded == 3).await;
    containers
}

fn counts_three(id: &str, scrape: &str) -> bool {
    let line = |name| format!("rabbitmq_listener_{name}{{listener=\"{id}\",queue=\"q\"}} 3\n");
    scrape.contains(&line("success_count_total")) && scrape.contains(&line("processing_duration_seconds_count"))
}

#[tokio::test]
async fn the_programs_recorder_gets_the_metrics_with_or_without_the_admin_server() {
    let own = PrometheusBuilder::new().with_recommended_naming(true).install_recorder().unwrap();
    let _alone = three_handled("alone", Settings::default()).await;
    eventually("the counts", async || counts_three("alone", &own.render())).await;

    #[cfg(feature = "admin")]
    {
        let port = testbed::Port::reserve().unwrap();
        let address = format!("127.0.0.1:{port}");
        let _served = three_handled("served", Settings::default().with("admin.address", &address).unwrap()).await;
        let request = reqwest::Client::builder().no_proxy().build().unwrap().get(format!("http://{address}/metrics"));
        assert!(counts_three("served", &request.send().await.unwrap().text().await.unwrap()));
        assert!(counts_three("served", &own.render()));
    }
}
