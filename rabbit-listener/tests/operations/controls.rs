use rabbit_listener::prelude::*;
use serde_json::{Value, json};
use testbed::eventually_eq;

use crate::served::Served;

#[tokio::test]
async fn a_paused_listener_is_ready_and_shows_its_backlog_until_it_is_resumed() {
    let served = Served::start(&[], |queue| Listener::new("rests", queue, async || ())).await;
    assert_eq!(served.post("/listeners/rests/pause", Value::Null).await.1["state"], "paused");
    assert_eq!(served.get("/health/ready").await.0, 200);

    served.broker.publish(&served.queue, ["a", "b"]).await;
    let listed = async || served.get("/listeners").await.1["listeners"][0].take();
    eventually_eq("the backlog", json!(2), async || listed().await["queues"][0]["ready"].take()).await;
    served.post("/listeners/rests/resume", Value::Null).await;
    eventually_eq("successes", json!(2), async || listed().await["counts"]["succeeded"].take()).await;
}

#[tokio::test]
async fn a_retune_is_applied_refused_with_the_reason_or_undone() {
    let served = Served::start(&[], |queue| Listener::new("tuned", queue, async || ()).concurrency(2)).await;
    let retune = async |changes| served.post("/listeners/tuned/retune", changes).await;
    let consumers = async || served.broker.consumers(&served.queue).await;

    assert_eq!(retune(json!({ "concurrency": 4 })).await.0, 200);
    eventually_eq("consumers", 4, consumers).await;
    for (changes, words) in [(json!({ "prefech": 1 }), "prefetch"), (json!({ "retry": { "enabled": true } }), "dots")] {
        let (status, body) = retune(changes).await;
        assert!(status == 400 && body["error"].to_string().contains(words), "{status} {body}");
    }
    assert_eq!(served.post("/listeners/nobody/retune", json!({})).await.0, 404);
    retune(json!({ "concurrency": null })).await;
    eventually_eq("consumers", 2, consumers).await;
}

#[tokio::test]
async fn dead_letters_come_in_pages_and_no_other_queue_can_be_read() {
    let refuses = async || Err::<(), _>(Failure::permanent("no"));
    let served = Served::start(&[], |queue| Listener::new("refuses", queue, refuses)).await;
    served.broker.publish(&served.queue, (0..29).map(|number| number.to_string())).await;
    served.broker.publish(&served.queue, [vec![0xff; 2000]]).await;
    eventually_eq("letters", json!(30), async || served.get("/dead-letters").await.1[0]["letters"].take()).await;
    let act = async |verb, body| served.post(&format!("/dead-letters/{}.dlq/{verb}", served.queue), body).await;

    let page = act("show", json!({ "limit": 50 })).await.1;
    assert_eq!((&page["matched"], &page["letters"][0]["body"]["text"]), (&json!(30), &json!("25")));
    assert_eq!(page["letters"][4]["body"], json!({ "size": 2000, "hex": "ff".repeat(1024), "cut": true }));
    assert_eq!(act("replay", json!({ "couse": "exhausted" })).await.0, 422);
    assert_eq!(act("replay", json!({ "cause": "exhausted" })).await.1["done"], 0);
    assert_eq!(served.post(&format!("/dead-letters/{}/show", served.queue), json!({})).await.0, 404);
}
