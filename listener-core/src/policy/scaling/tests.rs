use std::time::Duration;

use super::{
    Load, ScalingReason, TICK,
    model::{Downstream, Draw, Model, Tick, World, exponential},
};

const TEN_MS: Draw = |rng| 0.010 + rng.f64() * 0.001;
const UNEVEN: Draw = |rng| if rng.f64() < 0.05 { 0.3 } else { 0.005 };
const EVEN_CALLS: [Draw; 4] = [|_| 0.001, |_| 0.02, |_| 0.3, |_| 30.0];
const UNEVEN_CALLS: [Draw; 4] =
    [UNEVEN, |rng| exponential(rng, 0.02), |rng| exponential(rng, 0.3), |rng| exponential(rng, 30.0)];

const FREE: World =
    World { call: TEN_MS, downstream: Downstream::Unlimited, is_own_limit: false, arrivals: None, is_noisy: false };
const POOL: World = World { downstream: Downstream::Pool(10), ..FREE };
const POOL_RATE: f64 = 10.0 / 0.0105;
const NO_ARRIVALS: Option<Draw> = Some(|_| f64::INFINITY);

/// Runs a case on several seeds. Its output, which a failure shows, ends with the seed.
fn on_seeds(seeds: u64, (fewest, most): (u16, u16), world: World, mut case: impl FnMut(Model)) {
    for seed in 0..seeds {
        println!("seed {seed}, {fewest} to {most} workers, noisy: {}", world.is_noisy);
        case(Model::new(seed, fewest, most, world));
    }
}

fn quiet_and_noisy(world: World) -> [World; 2] {
    [world, World { is_noisy: true, ..world }]
}

fn changes(ticks: &[Tick]) -> usize {
    ticks.windows(2).filter(|pair| pair[0].workers != pair[1].workers).count()
}

fn peak(ticks: &[Tick]) -> u16 {
    ticks.iter().map(|tick| tick.workers).max().unwrap()
}

fn mean_workers(ticks: &[Tick]) -> f64 {
    ticks.iter().map(|tick| f64::from(tick.workers)).sum::<f64>() / ticks.len() as f64
}

fn calls(ticks: &[Tick]) -> f64 {
    ticks.iter().map(|tick| tick.calls as f64).sum()
}

fn reaches(model: &mut Model, workers: u16, seconds: f64) -> bool {
    model.run(seconds).iter().any(|tick| tick.workers == workers && tick.at <= seconds)
}

#[test]
fn without_a_knee_the_maximum_is_reached_within_a_second() {
    for call in EVEN_CALLS.into_iter().chain(UNEVEN_CALLS) {
        for world in quiet_and_noisy(World { call, ..FREE }) {
            for bounds in [(3, 24), (1, 20)] {
                on_seeds(10, bounds, world, |mut model| assert!(reaches(&mut model, bounds.1, 1.0)));
            }
        }
    }
    for call in EVEN_CALLS {
        on_seeds(1, (1, 1000), World { call, ..FREE }, |mut model| assert!(reaches(&mut model, 1000, 0.7)));
    }
}

#[test]
fn a_plateau_that_uneven_calls_make_by_chance_is_rare_and_soon_left() {
    let mut late = 0;
    on_seeds(200, (1, 200), World { call: UNEVEN, ..FREE }, |mut model| {
        if !reaches(&mut model, 200, 1.0) {
            late += 1;
            assert!(reaches(&mut model, 200, 5.0));
        }
    });
    assert!(late <= 6, "{late} were late");
}

#[test]
fn a_burst_takes_little_longer_than_at_the_maximum_from_the_start() {
    on_seeds(1, (5, 20), World { call: |_| 0.02, ..FREE }, |mut model| assert!(calls(model.run(5.2)) >= 5000.0));
}

#[test]
fn without_a_knee_even_calls_stay_at_the_maximum() {
    for call in [TEN_MS, |_: &mut _| 0.3] {
        for world in quiet_and_noisy(World { call, ..FREE }) {
            on_seeds(5, (1, 20), world, |mut model| {
                model.run(1.0);
                assert_eq!(mean_workers(model.run(120.0)), 20.0);
                assert!(!model.scaler.is_at_knee());
            });
        }
    }
}

#[test]
fn without_a_knee_uneven_calls_cost_one_trial_at_most() {
    for call in &UNEVEN_CALLS[..3] {
        for world in quiet_and_noisy(World { call: *call, ..FREE }) {
            on_seeds(8, (3, 24), world, |mut model| {
                model.run(1.0);
                let ticks = model.run(120.0);
                assert!(changes(ticks) <= 2 && mean_workers(ticks) > 23.0, "{}", mean_workers(ticks));
            });
        }
    }
}

#[test]
fn calls_that_become_slower_without_a_knee_keep_the_maximum() {
    on_seeds(5, (1, 50), FREE, |mut model| {
        model.run(5.0);
        model.world.call = |_| 0.1;
        model.run(10.0);
        assert_eq!(mean_workers(model.run(60.0)), 50.0);
    });
}

#[test]
fn the_minimum_returns_soon_after_the_delay_and_not_before() {
    for world in [FREE, POOL] {
        on_seeds(1, (3, 200), world, |mut model| {
            model.run(4.0);
            let workers = model.scaler.workers();
            model.world.arrivals = NO_ARRIVALS;
            assert!(model.run(9.9).iter().all(|tick| tick.workers == workers));
            assert!(!model.scaler.is_at_knee());
            model.run(0.3);
            assert_eq!(model.scaler.workers(), 3);
        });
    }
}

#[test]
fn bursts_within_the_delay_keep_their_workers() {
    for world in quiet_and_noisy(World { arrivals: NO_ARRIVALS, ..FREE }) {
        on_seeds(5, (1, 20), world, |mut model| {
            for _ in 0..12 {
                model.queued += 1000;
                model.run(5.0);
            }
            assert!(model.ticks.iter().filter(|tick| tick.at > 1.0).all(|tick| tick.workers == 20));
        });
    }
}

#[test]
fn a_steady_stream_keeps_a_steady_number_of_workers() {
    let world = World { call: |rng| exponential(rng, 0.02), arrivals: Some(|rng| exponential(rng, 0.007)), ..FREE };
    on_seeds(10, (1, 200), world, |mut model| {
        model.run(20.0);
        let ticks = model.run(120.0);
        assert!(changes(ticks) <= 2 && peak(ticks) <= 16, "{} changes, up to {}", changes(ticks), peak(ticks));
    });
}

#[test]
fn a_pool_of_ten_runs_full_and_never_has_more_than_25_workers() {
    on_seeds(20, (1, 200), POOL, |mut model| {
        assert!(calls(model.run(3.0)) >= 0.95 * 3.0 * POOL_RATE);
        assert!(model.scaler.is_at_knee());
        assert!(calls(model.run(30.0)) >= 0.98 * 30.0 * POOL_RATE);
        assert!(peak(&model.ticks) <= 25);
    });
}

#[test]
fn a_knee_is_found_through_noise_and_then_changes_are_rare() {
    let worlds = [POOL, World { downstream: Downstream::Rate(900.0), ..FREE }];
    for world in worlds.into_iter().flat_map(quiet_and_noisy) {
        on_seeds(5, (1, 200), world, |mut model| {
            model.run(60.0);
            let ticks = model.run(240.0);
            assert!((12.0..=20.0).contains(&mean_workers(ticks)), "{}", mean_workers(ticks));
            assert!(changes(ticks) <= 8, "{}", changes(ticks));
        });
    }
}

#[test]
fn a_knee_is_found_behind_slow_and_uneven_calls() {
    for (call, mean) in [((|_| 0.3) as Draw, 0.3), (|rng| exponential(rng, 0.02), 0.02), (UNEVEN, 0.01975)] {
        on_seeds(4, (1, 200), World { call, ..POOL }, |mut model| {
            model.run(240.0);
            let ticks = model.run(120.0);
            assert!(mean_workers(ticks) <= 25.0, "{}", mean_workers(ticks));
            assert!(calls(ticks) >= 0.9 * 120.0 * 10.0 / mean, "{}", calls(ticks));
        });
    }
}

#[test]
fn a_limit_that_moves_is_followed_either_way() {
    on_seeds(5, (1, 200), POOL, |mut model| {
        model.run(20.0);
        for size in [40, 5, 20] {
            model.world.downstream = Downstream::Pool(size);
            model.run(15.0);
            let (ticks, size) = (model.run(10.0), size as f64);
            assert!((size..=2.0 * size).contains(&mean_workers(ticks)), "{} for {size}", mean_workers(ticks));
            assert!(calls(ticks) >= 0.95 * size * POOL_RATE);
        }
        model.world.downstream = Downstream::Unlimited;
        assert_eq!(peak(model.run(12.0)), 200);
    });
}

#[test]
fn a_knee_that_appears_at_the_maximum_is_found() {
    on_seeds(3, (1, 100), FREE, |mut model| {
        model.run(5.0);
        model.world = POOL;
        model.run(15.0);
        assert!(peak(model.run(10.0)) <= 25);
    });
}

#[test]
fn waits_for_our_own_limits_draw_no_more_workers() {
    for (downstream, enough) in [(Downstream::Rate(1.0), 4), (Downstream::Rate(200.0), 4), (Downstream::Pool(10), 12)] {
        on_seeds(3, (1, 200), World { downstream, is_own_limit: true, ..FREE }, |mut model| {
            assert!(peak(model.run(60.0)) <= enough);
            assert!(!model.scaler.is_at_knee());
        });
    }
}

#[test]
fn new_bounds_apply_at_once_and_a_higher_maximum_is_climbed() {
    let mut model = Model::new(0, 1, 20, FREE);
    model.run(3.0);
    model.bounds.most = 5;
    let load = Load { elapsed: TICK, calls: 100, busy: Duration::from_secs(1), backlog: true, ..Load::default() };
    let reason = model.scaler.observe(&load, model.bounds, tokio::time::Instant::now());
    assert_eq!((reason, model.scaler.workers()), (Some(ScalingReason::Retuned), 5));
    model.bounds.most = 100;
    assert_eq!(peak(model.run(1.0)), 100);
}
