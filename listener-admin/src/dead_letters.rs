//! `/dead-letters`: the listeners' own dead-letter queues, and no other queue.
//!
//! Looking is a POST, because it takes every letter out and puts it back.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
    http::StatusCode,
};
use futures_util::{StreamExt, stream};
use listener_core::dead_letters::{DeadLetterError, DeadLetterErrorKind, Filter, Letter, Listing, Report, Selection};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Admin, problem::Problem};

const PAGE: u64 = 25;
const LONGEST_TEXT: usize = 64 * 1024;
const LONGEST_BINARY: usize = 1024;
const QUEUES_AT_ONCE: usize = 4;

/// Work on the queues. It outlives its request, because a look that is dropped may reorder the letters.
#[derive(Default)]
pub(crate) struct Jobs {
    tasks: TaskTracker,
    stop: CancellationToken,
    replays: Arc<Mutex<BTreeMap<String, Replay>>>,
}

struct Replay {
    progress: Report,
    stop: CancellationToken,
}

impl Jobs {
    async fn run<T: Send + 'static>(
        &self,
        job: impl Future<Output = Result<T, DeadLetterError>> + Send + 'static,
    ) -> Result<Json<T>, Problem> {
        let ended = self.tasks.spawn(job).await;
        Ok(Json(ended.map_err(|panic| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, panic))??))
    }

    pub(crate) async fn finish(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Which letters a request is about. A misspelt field is refused, since ignoring it would replay too many.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Choice {
    cause: Option<String>,
    queue: Option<String>,
    listener: Option<String>,
    error: Option<String>,
    id: Option<String>,
    limit: Option<u64>,
    accept_risk: bool,
}

type Body = Result<Json<Choice>, JsonRejection>;

fn select(admin: &Admin, dead_letter_queue: &str, choice: Choice) -> Result<Selection, Problem> {
    if !known_queues(admin).contains_key(dead_letter_queue) {
        let text =
            format!("{dead_letter_queue:?} is no listener's dead-letter queue. Use `rabbit-listener dlq` for it");
        return Err(Problem::new(StatusCode::NOT_FOUND, text));
    }
    let Choice { cause, queue, listener, error, id, limit, accept_risk } = choice;
    let causes = cause.iter().map(|cause| cause.parse()).collect::<Result<_, String>>();
    let causes = causes.map_err(|text| Problem::new(StatusCode::BAD_REQUEST, text))?;
    let filter = Filter { causes, queue, listener, error, ids: id.into_iter().collect(), limit, ..Filter::default() };
    let selection = admin.containers.dead_letters().select(dead_letter_queue, filter);
    Ok(selection.accept_risk(accept_risk).stop_on(admin.shared.jobs.stop.clone()))
}

/// Each with the ids of the listeners that fill it.
fn known_queues(admin: &Admin) -> BTreeMap<String, Vec<String>> {
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for listener in admin.containers.status().listeners {
        for queue in listener.queues.into_iter().filter_map(|queue| queue.dead_letter_queue) {
            known.entry(queue).or_default().push(listener.id.clone());
        }
    }
    known.values_mut().for_each(Vec::dedup);
    known
}

pub(crate) async fn queues(State(admin): State<Admin>) -> Json<Vec<Value>> {
    let describe = |(queue, listeners): (String, Vec<String>)| {
        let admin = admin.clone();
        async move {
            let inspected = admin.containers.dead_letters().inspect(&queue).await;
            let mut described = inspected.map_or_else(|error| json!({ "error": error.to_string() }), |it| json!(it));
            described["replay"] = json!(admin.shared.jobs.replays.lock().get(&queue).map(|it| &it.progress));
            (described["queue"], described["listeners"]) = (queue.into(), listeners.into());
            described
        }
    };
    Json(stream::iter(known_queues(&admin)).map(describe).buffered(QUEUES_AT_ONCE).collect().await)
}

pub(crate) async fn list(
    State(admin): State<Admin>,
    Path(queue): Path<String>,
    body: Body,
) -> Result<Json<Listing>, Problem> {
    let selection = select(&admin, &queue, body?.0)?;
    admin.shared.jobs.run(async move { selection.list().await }).await
}

/// The last page of the first `limit` letters, so that memory is bounded however far one reads.
pub(crate) async fn show(
    State(admin): State<Admin>,
    Path(queue): Path<String>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let choice = body?.0;
    let end = choice.limit.unwrap_or(PAGE);
    let selection = select(&admin, &queue, Choice { limit: None, ..choice })?;
    let job = async move {
        let (page, mut places, mut letters) = (end.saturating_sub(PAGE)..end, 0.., Vec::new());
        let keep = |letter| {
            letters.extend(places.next().filter(|place| page.contains(place)).map(|_| shown(&letter)));
            Ok(())
        };
        let matched = selection.look(keep).await?.matched;
        Ok(json!({ "matched": matched, "skipped": page.start, "letters": letters }))
    };
    admin.shared.jobs.run(job).await
}

fn shown(letter: &Letter) -> Value {
    let Letter { origin, properties, body, .. } = letter;
    let (form, content, is_cut) = match letter.text() {
        Some(text) => ("text", text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned(), text.len() > LONGEST_TEXT),
        None => ("hex", hex::encode(&body[..body.len().min(LONGEST_BINARY)]), body.len() > LONGEST_BINARY),
    };
    let body = json!({ "size": body.len(), form: content, "cut": is_cut });
    json!({ "id": letter.id(), "origin": origin, "properties": properties, "body": body })
}

pub(crate) async fn replay(
    State(admin): State<Admin>,
    Path(queue): Path<String>,
    body: Body,
) -> Result<Json<Report>, Problem> {
    let (selection, jobs) = (select(&admin, &queue, body?.0)?, &admin.shared.jobs);
    let (stop, replays) = (jobs.stop.child_token(), jobs.replays.clone());
    match replays.lock().entry(queue.clone()) {
        Entry::Vacant(entry) => entry.insert(Replay { progress: Report::default(), stop: stop.clone() }),
        Entry::Occupied(_) => {
            return Err(Problem::new(StatusCode::CONFLICT, format!("{queue:?} is being replayed. Wait, or stop that")));
        }
    };
    let (watched, name) = (replays.clone(), queue.clone());
    let selection = selection.stop_on(stop).on_progress(move |progress| {
        watched.lock().entry(name.clone()).and_modify(|replay| replay.progress.clone_from(progress));
    });
    let job = async move {
        let result = selection.replay().await;
        replays.lock().remove(&queue);
        let done = result.as_ref().map_or_else(DeadLetterError::report, Some).map_or(0, |report| report.done);
        tracing::info!(target: "rabbit_listener", "an operator replayed {done} dead letters from {queue:?}");
        result
    };
    jobs.run(job).await
}

pub(crate) async fn stop(State(admin): State<Admin>, Path(queue): Path<String>) -> Json<Value> {
    let stopped = admin.shared.jobs.replays.lock().get(&queue).map(|replay| replay.stop.cancel());
    Json(json!({ "stopped": stopped.is_some() }))
}

impl From<DeadLetterError> for Problem {
    fn from(error: DeadLetterError) -> Self {
        let status = match error.kind() {
            DeadLetterErrorKind::NoSuchQueue => StatusCode::NOT_FOUND,
            DeadLetterErrorKind::Risky => StatusCode::PRECONDITION_REQUIRED,
            DeadLetterErrorKind::Invalid => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        match error.report().map_or(0, |report| report.done) {
            0 => Self::new(status, error),
            done => Self::new(status, format!("after {done} letters were replayed: {error}")),
        }
    }
}
