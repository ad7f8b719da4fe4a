//! Payments through two instances that keep being killed. `cargo xtask payments` runs this at full size.

use std::{collections::BTreeMap, env, ops::Range, process::Command, time::Instant};

use futures_util::StreamExt;
use testbed::{
    PATIENCE, QueueType, Service, Signal, amqp_url, eventually, eventually_eq, eventually_within,
    lapin::options::BasicConsumeOptions,
};

use super::rig::*;

const ACCOUNTS: usize = 100;

fn size(variable: &str, small: usize) -> usize {
    env::var(variable).map_or(small, |text| text.parse().expect("the size is a number"))
}

fn cents(payment: usize) -> usize {
    1 + payment * 7919 % 10_000
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_balance_is_exact_and_every_receipt_arrives_despite_kills() {
    let (payments, kills) = (size("PAYMENTS", 1_000), size("KILLS", 4));
    let rig = Rig::postgres().await;
    let queue = rig.client.fresh_queue("payments", QueueType::Quorum).await;
    let receipts = rig.client.fresh_queue("receipts", QueueType::Classic).await;
    rig.sql(&format!(
        "CREATE TABLE accounts AS SELECT id, 0::bigint AS cents, 0::bigint AS entries FROM generate_series(0, {}) id;
         ALTER TABLE accounts ADD PRIMARY KEY (id)",
        ACCOUNTS - 1
    ))
    .await;
    // Half of the twins follow at once, and race with their originals.
    let twins = |n: usize| [Some(n), (n.is_multiple_of(20)).then_some(n), (n % 20 == 10).then_some(n / 2)];
    let message = |n: usize| format!(r#"{{"id": {n}, "account": {}, "cents": {}}}"#, n % ACCOUNTS, cents(n));
    let send = async |some: Range<usize>| rig.client.publish(&queue, some.flat_map(twins).flatten().map(message)).await;

    let booked = async || rig.sql("SELECT sum(entries)::text FROM accounts").await[0].parse::<usize>().unwrap();
    let start = |stalls: bool| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bank"));
        command.env("RABBITMQ_ADDRESSES", amqp_url()).env("DATABASE_URL", &rig.url);
        command.env("PAYMENT_QUEUE", &queue).env("RECEIPT_QUEUE", &receipts);
        Service::spawn(command.args(stalls.then_some("--stall-after-a-commit")))
    };
    // One instance is killed at any point, and the other always between a commit and its ack.
    let mut instances = [start(false), start(true)];
    let started = Instant::now();
    let share = payments / (kills + 1);
    for kill in 0..kills {
        // Each kill gets a share of its own, so that the survivor cannot finish all while the victim starts.
        let victim = kill % 2;
        instances[victim].wait_for_line("bank: ready").await;
        send(kill * share..(kill + 1) * share).await;
        eventually_within(PATIENCE * 4, "more payments", async || booked().await >= kill * share + share / 3).await;
        instances[victim].wait_for_line(["bank: committed", "bank: stalled"][victim]).await;
        instances[victim].signal(Signal::KILL);
        instances[victim].wait().await;
        println!("kill {} after {:.0?}, with {} payments booked", kill + 1, started.elapsed(), booked().await);
        instances[victim] = start(victim == 1 && kill + 2 < kills);
    }
    send(kills * share..payments).await;
    eventually_within(PATIENCE * 4, "all payments", async || booked().await >= payments).await;
    eventually("an empty queue", async || rig.client.ready(&queue).await == 0).await;
    eventually_eq("stored receipts", 0, async || rig.count("rabbit_listener_outbox").await).await;
    for instance in &mut instances {
        instance.wait_for_line("bank: ready").await;
        instance.signal(Signal::TERM);
        assert!(instance.wait().await.success());
    }
    eventually_eq("messages left", 0, async || rig.client.ready(&queue).await).await;
    assert_eq!(rig.client.ready(&format!("{queue}.dlq")).await, 0);

    let balance = |account| (account..payments).step_by(ACCOUNTS).map(cents).sum::<usize>().to_string();
    let balances = rig.sql("SELECT cents::text FROM accounts ORDER BY id").await;
    assert_eq!(balances, (0..ACCOUNTS).map(balance).collect::<Vec<_>>());

    let (count, channel) = (rig.client.ready(&receipts).await as usize, rig.client.channel().await);
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consumer = channel.basic_consume(receipts.into(), "".into(), options, Default::default()).await.unwrap();
    let arrived: Vec<_> = consumer.take(count).map(|receipt| receipt.unwrap().data).collect().await;
    let (mut entry_of_payment, mut last_entry) = (BTreeMap::new(), [0; ACCOUNTS]);
    for receipt in &arrived {
        let (payment, entry): (usize, usize) = serde_json::from_slice(receipt).unwrap();
        assert_eq!(*entry_of_payment.entry(payment).or_insert(entry), entry, "payment {payment} has two receipts");
        let last = &mut last_entry[payment % ACCOUNTS];
        assert!(entry <= *last + 1, "entry {entry} of its account came after {last}");
        *last = entry.max(*last);
    }
    assert!(entry_of_payment.into_keys().eq(0..payments));
    println!("{payments} payments, {kills} kills: every balance exact, {} receipts repeated", arrived.len() - payments);
}
