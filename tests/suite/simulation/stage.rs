//! Plays a scenario: starts its instances, does to them what its scripts say, and sees how it all ends.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::{join, join_all};
use listener_core::{
    broker::{Broker, MemoryBroker, Purpose},
    message::{Outgoing, stored},
};
use rabbit_listener::prelude::*;
use tokio::time::{Instant, sleep, timeout};

use super::{
    handlers,
    record::{Record, id_of},
    scenario::{Happening, ID, Intervention, Nature, Script, Style, queue_name},
    tap::Tap,
};

/// Longer than any retry, backoff or confirm timeout of a scenario.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

/// Enough for every message to use all of its attempts, one after the other.
const LONGEST_RUN: Duration = Duration::from_secs(12 * 3600);

const STOP_MARGIN: Duration = Duration::from_secs(1);

struct Stage {
    broker: MemoryBroker,
    record: Record,
}

struct Process {
    instance: usize,
    containers: Containers,
    client: Arc<dyn Broker>,
}

pub(super) async fn play(record: &Record) {
    let (stage, scenario) = (Stage { broker: MemoryBroker::new(), record: record.clone() }, &record.scenario);
    let started = join_all(scenario.interventions.iter().map(|_| stage.start())).await;
    let (processes, _) = join(
        join_all(started.into_iter().zip(&scenario.interventions).map(|(process, it)| stage.intervene(process, it))),
        join_all(scenario.happenings.iter().map(|script| stage.let_happen(script))),
    )
    .await;
    stage.drain(&processes).await;
    join_all(processes.into_iter().map(|process| stage.stop(process))).await;
    stage.audit();

    sleep(LONGEST_SILENCE + scenario.shutdown_timeout).await;
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    record.state().require(tasks == 0, || format!("{tasks} tasks outlive the service"));
}

impl Stage {
    async fn start(&self) -> Process {
        let (record, client) = (self.record.clone(), self.broker.client());
        let instance = record.new_instance();
        record.tuned(instance, record.scenario.tuning);
        record.note(format!("#{instance} starts"));
        let containers = ContainerFactory::new(Settings::from_yaml(&record.scenario.settings()).unwrap())
            .broker(Arc::new(Tap { broker: client.clone(), record: record.clone(), instance }))
            .without_annotated()
            .listener(handlers::listener(&record, instance))
            .on_event(move |event| record.note(format!("#{instance} says: {}", event.kind)))
            .start()
            .await
            .unwrap();
        Process { instance, containers, client }
    }

    async fn stop(&self, Process { instance, containers, .. }: Process) {
        self.record.note(format!("#{instance} is told to stop"));
        let (began, limit) = (Instant::now(), self.record.scenario.shutdown_timeout);
        let stopped = timeout(limit + STOP_MARGIN, containers.shutdown()).await;
        let mut state = self.record.state();
        state.instances[instance].ended_badly = began.elapsed() >= limit;
        state.require(matches!(stopped, Ok(Ok(()))), || format!("a stop ends with {stopped:?}"));
    }

    async fn intervene(&self, mut process: Process, script: &Script<Intervention>) -> Process {
        for (wait, intervention) in script {
            sleep(*wait).await;
            let (instance, containers) = (process.instance, process.containers.clone());
            self.record.note(format!("#{instance} undergoes {intervention:?}"));
            match *intervention {
                Intervention::Retune(tuning) => {
                    self.record.tuned(instance, tuning);
                    containers.retune(ID, tuning.settings()).unwrap();
                }
                Intervention::Pause(length) => {
                    drop(containers.pause(ID));
                    self.record.state().instances[instance].is_paused = true;
                    sleep(length).await;
                    self.record.state().instances[instance].is_paused = false;
                    containers.resume(ID).unwrap();
                }
                Intervention::Restart(gap) => {
                    self.stop(process).await;
                    sleep(gap).await;
                    process = self.start().await;
                }
                // Its tasks cannot be killed, so it loses the broker for good, and its calls no longer count.
                Intervention::Crash(gap) => {
                    self.record.state().instances[instance].has_crashed = true;
                    self.record.state().instances[instance].ended_badly = true;
                    process.client.close().await;
                    drop(containers.shutdown());
                    sleep(gap).await;
                    process = self.start().await;
                }
            }
        }
        process
    }

    async fn let_happen(&self, script: &Script<Happening>) {
        for (wait, happening) in script {
            sleep(*wait).await;
            self.record.note(format!("{happening:?}"));
            match happening {
                Happening::Publish(ids) => {
                    for id in ids.clone() {
                        self.publish(id).await;
                    }
                }
                Happening::Cut => self.broker.cut_connections(),
                Happening::BrokerDown(length) => {
                    self.broker.refuse_connections();
                    self.broker.cut_connections();
                    sleep(*length).await;
                    self.broker.accept_connections();
                }
                Happening::Alarm(length) => {
                    self.broker.block_publishers();
                    sleep(*length).await;
                    self.broker.unblock_publishers();
                }
                Happening::Outage(length) => {
                    self.record.state().outages += 1;
                    sleep(*length).await;
                    self.record.state().outages -= 1;
                }
            }
        }
    }

    /// Exactly once: on this broker, a message that is not confirmed was not routed.
    async fn publish(&self, id: usize) {
        let letter = &self.record.scenario.letters[id];
        let body = if letter.nature == Nature::Torn { "{".to_owned() } else { id.to_string() };
        let mut message = Outgoing {
            routing_key: queue_name(letter.queue),
            mandatory: true,
            body: body.into(),
            ..Default::default()
        };
        let headers = [("id".to_owned(), (id as i64).into()), ("key".to_owned(), letter.key.to_string().into())];
        message.properties.headers.extend(headers);
        loop {
            if let Ok(channel) = self.broker.client().channel(Purpose::Publish).await
                && channel.publish(message.clone()).await.is_ok()
            {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// With every fault over, the listener must keep making progress until nothing is left.
    async fn drain(&self, processes: &[Process]) {
        let began = Instant::now();
        let statuses = || processes.iter().flat_map(|process| process.containers.status().listeners);
        while self.record.first_violation().is_none() {
            sleep(Duration::from_secs(2)).await;
            let queues = self.broker.queue_names().into_iter().filter(|name| !name.ends_with(".dlq"));
            let left = queues.map(|name| (self.broker.ready(&name).len() + self.broker.unacked(&name), name));
            let left: Vec<_> = left.filter(|(count, name)| *count > 0 && !name.ends_with(".running")).collect();
            if left.is_empty() && statuses().all(|status| status.busy == 0 && status.waiting + status.buffered == 0) {
                return;
            }
            let silence = self.record.state().last_progress.map_or(began, |last| last.max(began)).elapsed();
            if silence > LONGEST_SILENCE || began.elapsed() > LONGEST_RUN {
                self.record.note(format!("{:?}", statuses().collect::<Vec<_>>()));
                self.record.state().require(false, || format!("no progress, with {left:?} left"));
            }
        }
    }

    fn audit(&self) {
        let scenario = &self.record.scenario;
        let dead_letters = scenario.queues().flat_map(|queue| self.broker.ready(&stored::dead_letter_queue(&queue)));
        let dead_letters: BTreeSet<_> = dead_letters.filter_map(|letter| id_of(&letter.properties)).collect();
        let state = &mut *self.record.state();
        let lost = state.fates.iter().enumerate().find(|(id, fate)| {
            let went_with_its_process = scenario.shape.style == Style::AckFirst
                && fate.acked_by.is_some_and(|instance| state.instances[instance].ended_badly);
            fate.successes == 0 && !dead_letters.contains(id) && !went_with_its_process
        });
        let (lost, violations) = (lost.map(|(id, _)| id), self.broker.violations());
        state.require(lost.is_none(), || format!("message {lost:?} is lost"));
        state.require(violations.is_empty(), || format!("the broker objects: {violations:?}"));
    }
}
