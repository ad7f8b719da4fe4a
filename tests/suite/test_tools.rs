//! The testbed does what the other tests rely on.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use testbed::{
    Authority, Broker, Client, Database, Link, PATIENCE, QueueType, Service, Signal, eventually_eq, eventually_within,
    lapin::ExchangeKind, unique_name,
};

#[tokio::test]
async fn the_client_takes_back_what_it_published_in_order() {
    let client = Client::connect().await;
    let bodies: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    for queue_type in [QueueType::Classic, QueueType::Quorum] {
        let queue = client.fresh_queue("tools", queue_type).await;
        let exchange = unique_name("tools");
        client.declare_exchange(&exchange, ExchangeKind::Topic).await;
        client.bind(&queue, &exchange, "a.*").await;

        client.publish_to(&exchange, "a.b", bodies.clone()).await;

        eventually_eq("the ready count", 300, async || client.ready(&queue).await).await;
        assert_eq!(client.consumers(&queue).await, 0);
        assert_eq!(client.take_texts(&queue).await, bodies);
        client.delete(&queue).await;
        assert!(!client.exists(&queue).await);
    }
}

#[tokio::test]
#[should_panic(expected = "reached no queue")]
async fn publishing_to_a_missing_queue_fails_the_test() {
    Client::connect().await.publish(&unique_name("missing"), ["lost"]).await;
}

#[tokio::test]
#[should_panic(expected = "in vain for: pigs to fly")]
async fn a_wait_that_runs_out_names_its_condition() {
    eventually_within(Duration::from_millis(50), "pigs to fly", async || false).await;
}

#[tokio::test]
async fn a_private_broker_keeps_its_data_through_a_kill_and_ends_when_dropped() {
    let authority = Authority::generate().unwrap();
    let mut broker = Broker::options().mutual_tls(&authority).start().unwrap();
    let client = Client::connect_to(&broker.url()).await;
    client.declare("kept", QueueType::Classic).await;
    client.publish("kept", ["payment"]).await;

    broker.restart().unwrap();

    let client = Client::connect_to(&broker.url()).await;
    eventually_eq("the ready count", 1, async || client.ready("kept").await).await;
    let listeners = broker.tool("rabbitmq-diagnostics", &["listeners"]).unwrap();
    assert!(listeners.contains(&format!("127.0.0.1, port: {}, protocol: amqp/ssl", broker.tls_port())), "{listeners}");
    let port = broker.port();
    drop(broker);
    TcpListener::bind(("127.0.0.1", port)).expect("the broker has let go of its port");
}

#[test]
fn each_database_starts_empty() {
    let (first, second) = (Database::fresh(), Database::fresh());
    first.query("CREATE TABLE payments (id int)");
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!([first.query(tables), second.query(tables)], ["1", "0"]);
}

#[tokio::test]
async fn a_service_gives_its_output_and_exit_code() {
    let script = "trap 'echo bye >&2; exit 3' TERM; echo up; while :; do sleep 0.05; done";
    let mut service = Service::spawn(Command::new("sh").args(["-c", script]));
    service.wait_for_line("up").await;

    service.signal(Signal::TERM);

    assert_eq!(service.wait().await.code(), Some(3));
    assert_eq!([service.stdout(), service.stderr()], [["up"], ["bye"]]);
}

/// A link, and the two ends of one connection through it.
fn linked_pair() -> (Link, TcpStream, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = Link::to(&format!("tcp://{}", server.local_addr().unwrap()));
    let near = connect(&link);
    let (far, _) = server.accept().unwrap();
    far.set_read_timeout(Some(PATIENCE)).unwrap();
    (link, near, far)
}

fn connect(link: &Link) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", link.port())).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

#[test]
fn a_cut_closes_both_ends() {
    let (link, mut near, mut far) = linked_pair();
    link.cut();
    assert_eq!([near.read(&mut [0]).unwrap(), far.read(&mut [0]).unwrap()], [0, 0]);
}

#[test]
fn a_refusing_link_closes_new_connections_and_carries_old_ones() {
    let (link, mut near, mut far) = linked_pair();
    link.refuse();
    assert_eq!(connect(&link).read(&mut [0]).unwrap(), 0);
    near.write_all(b"x").unwrap();
    assert_eq!(far.read(&mut [0]).unwrap(), 1);
    assert_eq!((link.attempts(), link.connections()), (2, 1));
}

#[test]
fn a_frozen_link_holds_bytes_until_it_thaws() {
    let (link, mut near, mut far) = linked_pair();
    link.freeze();
    near.write_all(b"held").unwrap();
    drop(near);
    far.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    far.read(&mut [0]).expect_err("nothing passes");

    link.thaw();

    far.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(std::io::read_to_string(far).unwrap(), "held");
}

#[test]
fn a_delay_is_paid_once_however_much_is_sent() {
    let (link, mut near, mut far) = linked_pair();
    let delay = Duration::from_millis(500);
    link.delay(delay);
    let mut bytes = vec![0; 20_000_000];
    let started = Instant::now();

    near.write_all(&bytes).unwrap();
    far.read_exact(&mut bytes).unwrap();

    // A delay for each chunk in turn would take minutes.
    assert!((delay..40 * delay).contains(&started.elapsed()), "took {:?}", started.elapsed());
}
