use std::{error::Error, fmt, io, sync::LazyLock, time::Duration};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::Semaphore,
};

use crate::{CALLERS, Order, job, tally};

static POOL: LazyLock<Option<Semaphore>> = LazyLock::new(|| job().pool.map(Semaphore::new));

/// The failure that an order asked for.
#[derive(Debug)]
pub struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the order asked to fail")
    }
}

impl Error for Refused {}

/// The body of every contender's handler.
pub async fn handle(order: &Order) -> Result<(), Refused> {
    let fails = tally().begin(order);
    if order.millis > 0 {
        // Boxed, so that an empty handler's future stays small.
        Box::pin(tally().while_running(order.id, work(order.millis))).await;
    }
    if fails {
        return Err(Refused);
    }
    tally().succeed(order.id);
    Ok(())
}

async fn work(millis: u32) {
    let _connection = match &*POOL {
        Some(pool) => Some(pool.acquire().await),
        None => None,
    };
    sleep_exactly(Duration::from_millis((millis * job().slowdown).into())).await.expect("the kernel gives a timer");
}

/// Tokio's own sleep overshoots by a millisecond, a fifth of some handlers' time. Java's does not.
#[expect(deprecated, reason = "its successor is unsafe, and asks only for what an `OwnedFd` guarantees")]
async fn sleep_exactly(duration: Duration) -> io::Result<()> {
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK)?;
    let it_value = duration.try_into().map_err(io::Error::other)?;
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &Itimerspec { it_interval: Timespec::default(), it_value })?;
    AsyncFd::with_interest(timer, Interest::READABLE)?.readable().await.map(drop)
}

/// Sends every order as a request, each caller waiting for one reply before its next request.
pub async fn call_from_all_callers<Replying>(call: impl Fn(Order) -> Replying) -> Result<()>
where
    Replying: Future<Output = Result<Order>>,
{
    tally().start();
    let caller = async |first| {
        for id in (first..job().messages).step_by(CALLERS as usize) {
            let reply = call(Order::new(id, job().size)).await?;
            ensure!(reply.id == id, "request {id} got the reply to {}", reply.id);
            tally().succeed(id);
        }
        Ok(())
    };
    try_join_all((0..CALLERS).map(caller)).await.map(drop)
}
