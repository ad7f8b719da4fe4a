use std::{fs, path::Path};

use rabbit_listener::prelude::*;
use testbed::{eventually_eq, promtool, run};

use crate::served::Served;

async fn scrape(served: &Served) -> String {
    served.get("/metrics").await.1.as_str().unwrap().to_owned()
}

/// The value of the one series that has this name, after the common prefix, and all of these labels' values.
fn value(scrape: &str, name: &str, labels: &[&str]) -> f64 {
    let named = scrape.lines().filter(|line| line.starts_with(&format!("rabbitmq_listener_{name}{{")));
    let found: Vec<_> =
        named.filter(|line| labels.iter().all(|label| line.contains(&format!("=\"{label}\"")))).collect();
    assert_eq!(found.len(), 1, "{name} {labels:?} in\n{scrape}");
    found[0].rsplit(' ').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn after_777_messages_the_very_next_scrape_counts_777() {
    // With `auto`, a scrape could fall between a consumer and its replacement.
    let listener = |queue: &str| Listener::new("counted", queue, async || ()).concurrency(3).set("prefetch", 50);
    let served = Served::start(&[], listener).await;
    served.broker.publish(&served.queue, (0..777).map(|number| number.to_string())).await;
    eventually_eq("successes", 777, async || served.containers.status().listeners[0].counts.succeeded).await;

    for scrape in [scrape(&served).await, scrape(&served).await] {
        for name in ["success_count_total", "processing_duration_seconds_count", "buffer_duration_seconds_count"] {
            assert_eq!(value(&scrape, name, &["counted", &served.queue]), 777.0, "{name}");
        }
        assert_eq!(value(&scrape, "failure_count_total", &["counted"]), 0.0);
        assert_eq!(value(&scrape, "consumers", &["counted"]), 3.0);
        assert_eq!(value(&scrape, "state", &["counted", "consuming"]), 1.0);
    }
}

#[tokio::test]
async fn each_outcome_has_its_counter_which_outlives_the_listener() {
    let handler = async |body: String| match body.as_str() {
        "duplicate" => Ok(Skipped::Duplicate),
        "outdated" => Ok(Skipped::Outdated),
        "permanent" => Err(Failure::permanent("never")),
        _ => Err(Failure::transient("not now")),
    };
    let listener = |queue: &str| Listener::new("mixed", queue, handler).set("retry.initial-interval", "1ms");
    let served = Served::start(&[], listener).await;
    let four_messages = async || {
        served.broker.publish(&served.queue, ["duplicate", "outdated", "permanent", "transient"]).await;
        eventually_eq("letters", 2, async || served.containers.status().listeners[0].counts.dead_lettered()).await;
        served.containers.remove("mixed").await.unwrap();
    };
    four_messages().await;
    served.containers.add(listener(&served.queue)).await.unwrap();
    four_messages().await;

    let scrape = scrape(&served).await;
    for (name, count) in [("received", 8.0), ("duplicate", 2.0), ("outdated", 2.0), ("failure", 8.0), ("retry", 4.0)] {
        assert_eq!(value(&scrape, &format!("{name}_count_total"), &["mixed"]), count, "{name}");
    }
    for (reason, count) in [("permanent", 2.0), ("exhausted", 2.0), ("undecodable", 0.0)] {
        assert_eq!(value(&scrape, "dead_letter_count_total", &["mixed", reason]), count, "{reason}");
    }
    assert_eq!([value(&scrape, "workers", &["mixed"]), value(&scrape, "state", &["mixed", "consuming"])], [0.0; 2]);
}

#[tokio::test]
async fn the_gauges_show_what_a_stuck_listener_holds_and_a_return_counts_as_a_redelivery() {
    let stuck = |queue: &str| Listener::new("stuck", queue, async || std::future::pending::<()>().await).prefetch(5);
    let served = Served::start(&[("listener.simple.shutdown-timeout", "100ms")], stuck).await;
    served.broker.publish(&served.queue, ["abc"; 8]).await;
    let read = async |name| value(&scrape(&served).await, name, &["stuck"]);
    let expected = [("window", 5), ("unacked", 5), ("workers_busy", 1), ("buffered_bytes", 12), ("queue_ready", 3)];
    for (name, figure) in expected.into_iter().chain([("breaker_open", 0), ("reconnect_count_total", 0)]) {
        eventually_eq(name, f64::from(figure), async || read(name).await).await;
    }
    served.containers.remove("stuck").await.unwrap();
    served.containers.add(stuck(&served.queue)).await.unwrap();
    eventually_eq("redeliveries", 5.0, async || read("redelivery_count_total").await).await;
}

#[tokio::test]
async fn promtool_accepts_the_scrape_and_the_documented_alerts_which_name_only_real_metrics() {
    let served = Served::start(&[], |queue| Listener::new("linted", queue, async || ())).await;
    let (scrape, folder) = (scrape(&served).await, tempfile::tempdir().unwrap());
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/operations.md")).unwrap();
    let rules = page.split("```").find_map(|block| block.strip_prefix("yaml\n").filter(|it| it.starts_with("groups:")));
    let (rules, file) = (rules.unwrap(), folder.path().join("checked"));

    fs::write(&file, rules).unwrap();
    run(promtool().unwrap().args(["check", "rules"]).arg(&file)).unwrap();
    fs::write(&file, &scrape).unwrap();
    let lint = promtool().unwrap().args(["check", "metrics"]).stdin(fs::File::open(&file).unwrap()).output().unwrap();
    assert!(lint.status.success(), "{}", String::from_utf8_lossy(&lint.stderr));

    let words = rules.split(|it: char| it != '_' && !it.is_alphanumeric());
    let names: Vec<_> = words.filter(|word| word.starts_with("rabbitmq_")).collect();
    assert!(!names.is_empty() && names.iter().all(|name| scrape.contains(&format!("\n{name}{{"))), "{names:?}");
}
