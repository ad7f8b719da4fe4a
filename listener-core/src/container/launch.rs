//! Starts listeners and tasks, owns them, and ends them in order.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use listener_config::Settings;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{
    Error, ListenerState,
    commons::Commons,
    containers::{Process, Roster},
    plan::{Blueprint, Definition, Layers, Plan},
    run::{Container, check_broker, supervise},
};
use crate::{
    handler::{Preparation, Task},
    message::Failure,
};

/// What each of the last steps gets when the listeners have used up the whole `shutdown-timeout`.
const GRACE: Duration = Duration::from_millis(50);

impl Process {
    pub(super) fn new(
        commons: Commons,
        settings: Settings,
        blueprint: Blueprint,
        layers: Layers,
        stop: CancellationToken,
    ) -> Self {
        let (containers, task_names, problems) = Default::default();
        let roster = Mutex::new(Roster { settings, containers, task_names, problems });
        let (supervisors, tasks, stop_tasks, drop_tasks, ended) = Default::default();
        let commons = Arc::new(commons);
        Self { commons, blueprint, layers, roster, stop, supervisors, tasks, stop_tasks, drop_tasks, ended }
    }

    /// Starts all of these listeners or none. `problems` are reported together with those that it finds.
    pub(super) async fn launch(
        self: &Arc<Self>,
        definitions: Vec<Definition>,
        mut problems: Vec<String>,
    ) -> Result<(), Error> {
        let settings = self.roster.lock().settings.clone();
        let plan = |definition| Plan::new(definition, &settings, self, &mut problems);
        let mut plans: Vec<_> = definitions.into_iter().filter_map(plan).collect();
        problems.extend(taken_ids(&plans, &self.roster.lock()));
        Error::unless_empty(problems)?;

        let Some(reached) = self.stop.run_until_cancelled(self.check(&mut plans)).await.transpose()? else {
            return Ok(());
        };
        let started = self.enrol(plans)?;
        if reached {
            let tried = self.until(|| started.iter().all(|it| it.state() != ListenerState::Starting));
            self.stop.run_until_cancelled(tried).await;
        }
        Error::unless_empty(started.iter().filter_map(|container| container.refusal()).collect())
            .inspect_err(|_| started.iter().for_each(|container| container.order(|orders| orders.stop = true)))
    }

    /// Runs what must come before the first message, and says whether the broker could be reached.
    async fn check(&self, plans: &mut [Plan]) -> Result<bool, Error> {
        let mut problems = Vec::new();
        for plan in plans.iter_mut() {
            for preparation in std::mem::take(&mut plan.preparations) {
                problems.extend(guarded(preparation).await.map(|text| format!("listener {}: {text}", plan.wish.id())));
            }
        }
        let starting = plans.iter().filter(|plan| plan.settings.auto_startup);
        let starting: Vec<_> = starting.map(|plan| (plan.wish.id(), &plan.layout, &plan.settings)).collect();
        let reached = check_broker(&self.commons, starting, &mut problems).await;
        Error::unless_empty(problems).map(|()| reached)
    }

    fn enrol(self: &Arc<Self>, plans: Vec<Plan>) -> Result<Vec<Arc<Container>>, Error> {
        let (mut started, mut tasks) = (Vec::new(), Vec::new());
        let mut roster = self.roster.lock();
        Error::unless_empty(taken_ids(&plans, &roster).collect())?;
        // Under the lock, so that a stop either sees these listeners or is seen here.
        for mut plan in plans.into_iter().filter(|_| !self.stop.is_cancelled()) {
            tasks.extend(plan.tasks.drain(..).filter(|task| roster.task_names.insert(task.name.clone())));
            let (service, container) = (plan.service.clone(), Arc::new(Container::new(plan, self.commons.clone())));
            roster.containers.push(container.clone());
            started.push(container.clone());
            let this = self.clone();
            self.supervisors.spawn(async move {
                if let Some(problem) = guarded(supervise(container.clone(), service).map(Ok).boxed()).await {
                    this.fail(format!("listener {}: {problem}", container.id));
                }
                container.end();
                this.forget(&container);
            });
        }
        drop(roster);
        tasks.into_iter().for_each(|Task { name, run }| self.spawn_task(name, run));
        Ok(started)
    }

    pub(super) fn spawn_task(self: &Arc<Self>, name: String, task: impl FnOnce(CancellationToken) -> Preparation) {
        let (this, task) = (self.clone(), task(self.stop_tasks.clone()));
        self.tasks.spawn(async move {
            if let Some(Some(problem)) = this.drop_tasks.run_until_cancelled(guarded(task)).await {
                this.fail(format!("{name}: {problem}"));
            }
        });
    }

    fn fail(&self, problem: String) {
        tracing::error!(target: "rabbit_listener", "the service stops: {problem}");
        self.roster.lock().problems.push(problem);
        self.begin_stop();
    }

    pub(super) fn begin_stop(&self) {
        self.stop.cancel();
        self.containers().iter().for_each(|container| container.order(|orders| orders.stop = true));
    }

    /// Starts the one task that outlives all others. It ends by setting `ended`, which `Containers::wait` reads.
    pub(super) fn own(self: &Arc<Self>) {
        let this = self.clone();
        tokio::spawn(async move {
            this.stop.cancelled().await;
            this.wind_up().await;
            let _ = this.ended.set(Error::unless_empty(this.roster.lock().problems.clone()));
        });
    }

    async fn wind_up(&self) {
        self.begin_stop();
        let longest = self.containers().iter().map(|it| it.orders().settings.shutdown_timeout).max();
        let deadline = sleep(longest.unwrap_or(Duration::from_secs(1))).deadline();
        let in_time = || deadline.max(Instant::now() + GRACE);
        for tracker in [&self.supervisors, &self.tasks, &self.commons.handlers] {
            tracker.close();
        }
        self.supervisors.wait().await;
        self.stop_tasks.cancel();
        let _ = timeout_at(in_time(), join_all([self.tasks.wait(), self.commons.handlers.wait()])).await;
        self.drop_tasks.cancel();
        self.commons.publisher.stop();
        let _ = timeout_at(in_time(), self.commons.broker.close()).await;
        self.commons.journal.close();
    }
}

fn taken_ids<'a>(plans: &'a [Plan], roster: &'a Roster) -> impl Iterator<Item = String> + 'a {
    let taken = plans.iter().map(|plan| plan.wish.id()).filter(|id| roster.containers.iter().any(|it| *it.id == **id));
    taken.map(|id| format!("a listener with the id {id} is running. Remove it first, or choose another id."))
}

/// The text of the work's error or panic.
async fn guarded(work: Preparation) -> Option<String> {
    let failure = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => Failure::from(result.err()?),
        Err(panic) => Failure::from_panic(&*panic),
    };
    Some(failure.message())
}
