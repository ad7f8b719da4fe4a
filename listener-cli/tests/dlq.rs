//! `rabbit-listener dlq`, against RabbitMQ.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::Value;
use testbed::{
    Client, Message, QueueType, Service, Signal, amqp_url, eventually,
    lapin::{BasicProperties, types::AMQPValue},
    table, unique_name,
};

struct Queues {
    client: Client,
    work: String,
    dlq: String,
}

impl Queues {
    async fn with_letters(count: usize) -> Self {
        let (client, dlq) = (Client::connect().await, unique_name("dlq"));
        let work = client.fresh_queue("work", QueueType::Classic).await;
        client.declare_with(&dlq, QueueType::Quorum, table([("x-delivery-limit", 1_000_000_000.into())])).await;
        let queues = Self { client, work, dlq };
        let letters = (0..count).map(|n| letter(&queues.work, if n % 2 == 0 { "busy" } else { "bad" }, &n.to_string()));
        queues.client.publish(&queues.dlq, letters).await;
        queues
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rabbit-listener"));
        let mut words = arguments.split(' ');
        command.arg("dlq").args(words.next()).args([&self.dlq, "--url", &amqp_url()]).args(words);
        command
    }

    /// Its standard output.
    fn succeed(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Both of its streams.
    fn fail(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(!output.status.success(), "{arguments} succeeded");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("{arguments} --json"))).unwrap()
    }
}

fn letter(queue: &str, error: &str, body: &str) -> Message {
    let text = |text: &str| AMQPValue::LongString(text.into());
    let headers = table([
        ("x-listener-failure", text("exhausted")),
        ("x-listener-failed-at", text("2020-01-01T00:00:00.000Z")),
        ("x-listener-queue", text(queue)),
        ("x-exception-message", text(error)),
    ]);
    (body, BasicProperties::default().with_delivery_mode(2).with_headers(headers)).into()
}

#[tokio::test]
async fn an_operator_finds_a_letter_and_replays_it_alone() {
    let queues = Queues::with_letters(30).await;
    let listing = queues.succeed("list");
    assert!(
        ["30 letters", "30  exhausted in queue work", "15  busy"].iter().all(|it| listing.contains(it)),
        "{listing}"
    );
    assert_eq!(queues.json("list --error BAD --older-than 7d --cause permanent,exhausted")["matched"], 15);
    assert_eq!(queues.json("list --newer-than 1h")["matched"], 0);
    assert!(queues.succeed("show").contains("Shown: 20 of 30 letters"));

    let shown = queues.succeed("show --error bad --limit 1");
    assert!(shown.contains("error: bad") && shown.contains("| 1\n"), "{shown}");
    let id = shown.lines().next().unwrap().strip_prefix("letter ").unwrap();
    assert_eq!(queues.succeed(&format!("replay --id {id} --dry-run")), "1 of 30 letters would be replayed\n");
    assert_eq!(queues.succeed(&format!("replay --id {id}")), "1 of 30 letters replayed\n");
    assert_eq!(queues.client.take_texts(&queues.work).await, ["1"]);
    assert_eq!(queues.client.ready(&queues.dlq).await, 29);
}

#[tokio::test]
async fn a_letter_that_stays_is_reported_and_fails_the_command() {
    let queues = Queues::with_letters(2).await;
    queues.client.publish(&queues.dlq, ["stray"]).await;
    let output = queues.fail("replay");
    assert!(
        ["2 of 3 letters replayed", "1 left: it names no queue", "--to"].iter().all(|it| output.contains(it)),
        "{output}"
    );
    assert_eq!(queues.json(&format!("replay --to {}", queues.work))["done"], 1);
    assert_eq!(queues.client.take_texts(&queues.work).await, ["0", "1", "stray"]);
}

#[tokio::test]
async fn purging_and_looking_at_a_foreign_queue_need_yes() {
    let mut queues = Queues::with_letters(4).await;
    assert!(queues.fail("purge").contains("--yes"));
    assert!(queues.fail("purge --yes --older-than 7").contains("unit"));
    assert!(queues.fail("purge --yes --error=").contains("--error"));
    assert_eq!(queues.json("purge --dry-run")["done"], 4);
    assert_eq!(queues.json("purge --yes --error busy")["done"], 2);
    assert_eq!(queues.client.take_texts(&queues.dlq).await, ["1", "3"]);

    queues.dlq = queues.client.fresh_queue("foreign", QueueType::Quorum).await;
    queues.client.publish(&queues.dlq, ["theirs"]).await;
    let refusal = queues.fail("list");
    assert!(refusal.contains("can delete letters") && refusal.contains("--yes"), "{refusal}");
    assert_eq!(queues.json("list --yes")["total"], 1);
}

#[tokio::test]
async fn an_export_is_imported_whole_or_not_at_all() {
    let (queues, folder) = (Queues::with_letters(1500).await, tempfile::tempdir().unwrap());
    let [file, torn] = ["letters.jsonl", "torn.jsonl"].map(|name| folder.path().join(name).display().to_string());
    assert_eq!(queues.succeed(&format!("export {file}")), "1500 of 1500 letters exported\n");
    assert!(queues.fail(&format!("export {file}")).contains("exists"));
    let exported = fs::read_to_string(&file).unwrap();
    queues.succeed("purge --yes");

    fs::write(&torn, &exported[..exported.len() - 9]).unwrap();
    assert!(queues.fail(&format!("import {torn}")).contains("line 1500"));
    assert_eq!(queues.client.ready(&queues.dlq).await, 0);
    assert_eq!(queues.json(&format!("import {file}"))["done"], 1500);
    assert!(queues.succeed("export") == exported);
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal() {
    let (queues, text) = (Queues::with_letters(0).await, "\u{1b}[2J\u{7}\r\u{7f}\u{9b}\u{202e}\nforged");
    // RabbitMQ 3.13 drops the connection when it is asked about a missing queue whose name is not Latin-1.
    let queue = if testbed::is_rabbitmq_3() { text.replace('\u{202e}', "") } else { text.to_owned() };
    queues.client.publish(&queues.dlq, [letter(&queue, text, text)]).await;
    for arguments in
        ["list", "list --json", "show", "show --json", "export", "replay --dry-run", "replay --dry-run --json"]
    {
        let output = queues.succeed(arguments);
        assert!(output.contains("forged") && !output.contains("\nforged"), "{output:?}");
        assert!(output.chars().all(|it| it == '\n' || it == ' ' || it.is_ascii_graphic()), "{output:?}");
    }
}

#[tokio::test]
async fn an_interrupted_replay_repeats_nothing_and_a_killed_one_loses_nothing() {
    let queues = Queues::with_letters(600).await;
    for signal in [Signal::INT, Signal::KILL] {
        let before = queues.client.ready(&queues.work).await;
        let mut replay = Service::spawn(&mut queues.command("replay --rate 20"));
        eventually("progress", async || queues.client.ready(&queues.work).await > before + 10).await;
        replay.signal(signal);
        assert!(!replay.wait().await.success());
        let both = async || queues.client.ready(&queues.work).await + queues.client.ready(&queues.dlq).await;
        if signal == Signal::INT {
            assert_eq!(both().await, 600);
        }
        eventually("the letters are back", async || both().await >= 600).await;
    }
    eventually("the rest", async || queues.json("replay")["total"] == 0).await;
    assert_eq!(BTreeSet::from_iter(queues.client.take_texts(&queues.work).await).len(), 600);
}

/// The most memory that a running process has had, in KiB.
#[cfg(target_os = "linux")]
fn peak_memory(process: &Service) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_replay_of_100_000_runs_in_bounded_memory_and_loses_none_when_killed_in_the_middle() {
    use futures_util::StreamExt;
    use testbed::{PATIENCE, eventually_within, lapin::options::BasicConsumeOptions};

    const LETTERS: u32 = 100_000;
    let queues = Queues::with_letters(0).await;
    let Queues { client, work, dlq } = &queues;
    client.publish(dlq, (0..LETTERS).map(|n| letter(work, "busy", &format!("{n:1024}")))).await;

    let mut replay = Service::spawn(&mut queues.command("replay"));
    eventually_within(4 * PATIENCE, "half of them", async || client.ready(work).await > LETTERS / 2).await;
    let mut peak = peak_memory(&replay).unwrap();
    replay.signal(Signal::KILL);
    replay.wait().await;
    assert!(client.ready(work).await < LETTERS, "the kill came too late");

    // The broker may notice the kill only after the next replay has counted its letters.
    while client.ready(work).await < LETTERS || client.ready(dlq).await > 0 {
        eventually("letters that are left", async || client.ready(dlq).await > 0).await;
        let mut replay = Service::spawn(&mut queues.command("replay"));
        eventually_within(4 * PATIENCE, "the rest", async || {
            peak = peak.max(peak_memory(&replay).unwrap_or(0));
            !replay.is_running()
        })
        .await;
        assert!(replay.wait().await.success());
    }

    let (copies, channel) = (client.ready(work).await, client.channel().await);
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consumer = channel.basic_consume(work.as_str().into(), "".into(), options, Default::default()).await.unwrap();
    let number = |body: &[u8]| str::from_utf8(body).unwrap().trim().parse::<u32>().unwrap();
    let numbers: BTreeSet<_> = consumer.take(copies as usize).map(|it| number(&it.unwrap().data)).collect().await;
    println!("{copies} copies of {} letters, in at most {peak} KiB", numbers.len());
    assert!(numbers.into_iter().eq(0..LETTERS));
    assert!(peak < 64 * 1024, "the bodies have 100,000 KiB, and a replay took {peak} KiB");
    client.delete(work).await;
    client.delete(dlq).await;
}

#[tokio::test]
async fn a_settings_file_gives_the_broker_and_a_password_is_never_printed() {
    let (queues, folder) = (Queues::with_letters(1).await, tempfile::tempdir().unwrap());
    fs::write(folder.path().join("application.yml"), format!("spring.rabbitmq.addresses: {}", amqp_url())).unwrap();
    let list = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rabbit-listener"));
        let output = command.current_dir(&folder).args(["dlq", "list", &queues.dlq]).args(arguments).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(list(&[]).contains("1 letter\n") && list(&["--settings", "application.yml"]).contains("1 letter\n"));
    let wrong = format!("amqp://guest:hunter2@{}", amqp_url().rsplit_once('@').unwrap().1);
    for (url, cause) in [(&*wrong, "ACCESS_REFUSED"), ("amqp://guest:hunter2@127.0.0.1:port", "--url")] {
        let output = list(&["--url", url]);
        assert!(output.contains(cause) && !output.contains("hunter2"), "{output}");
    }
}
