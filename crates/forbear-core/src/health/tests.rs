//! Health over time, from made-up samples.

use super::*;

fn at(second: u64) -> Time {
    Time::EPOCH + Duration::from_secs(1000 + second)
}

fn queued(items: u64, queued: u64) -> HealthSample {
    HealthSample { queue: QueueSize { items, queued }, ..HealthSample::default() }
}

fn waiting(awaits: WaitReason, until: u64) -> Gauge {
    Gauge { wait: Some(CurrentWait { awaits, until: at(until), scope: None }), ..Gauge::default() }
}

/// Samples a scope each second for twenty minutes, and returns the seconds at which its health changed.
fn health_changes(sample: impl Fn(u64) -> HealthSample) -> Vec<(u64, Health)> {
    let (mut tracker, mut changes) = (HealthTracker::new(at(0), at(0)), Vec::new());
    for second in 0..1200 {
        let before = tracker.health();
        tracker.sample(at(second), &sample(second), None);
        changes.extend((tracker.health() != before).then_some((second, tracker.health())));
    }
    changes
}

#[test]
fn a_batch_that_moves_and_a_frontier_that_grows_are_healthy_however_old() {
    assert_eq!(health_changes(|s| HealthSample { accepted: 1, ..queued(9000, 9000 - s) }), []);
    assert_eq!(health_changes(|s| HealthSample { accepted: 1, ..queued(1 + 5 * s, 1 + 4 * s) }), []);
}

#[test]
fn a_queue_is_stalled_for_as_long_as_it_falls_behind_its_input() {
    let changes = health_changes(|s| {
        let items = 1 + 3 * s.min(600);
        HealthSample { accepted: 1, is_fed: s < 600, ..queued(items, items - s) }
    });
    assert_eq!(changes, [(120, Health::Stalled), (630, Health::Healthy)]);
}

#[test]
fn doing_nothing_is_a_stall_and_a_slow_pace_is_not() {
    assert_eq!(health_changes(|_| queued(9, 9)), [(60, Health::Stalled)]);
    assert_eq!(
        health_changes(|_| HealthSample { gauge: waiting(WaitReason::Pace, 3600), ..queued(9, 9) }),
        []
    );
}

#[test]
fn a_run_that_has_reached_its_cap_is_no_fault_of_the_scope() {
    let stopped = Some(crate::Outcome::new(crate::State::Deferred, crate::Reason::RequestCap));
    assert_eq!(
        health_changes(|_| HealthSample { gauge: Gauge { stopped, ..Gauge::default() }, ..queued(9, 9) }),
        []
    );
}

#[test]
fn a_stated_reset_is_no_stall_and_endless_short_waits_are() {
    let refused = |failures, until| HealthSample {
        gauge: waiting(WaitReason::RetryAfter, until),
        failures,
        retryable_failures: failures,
        ..queued(9, 9)
    };
    assert_eq!(health_changes(|s| refused(if s == 0 { 8 } else { 0 }, 3600)), [(0, Health::Recovering)]);
    let endless = health_changes(|s| refused(u64::from(s % 5 == 0), s / 5 * 5 + 5));
    assert_eq!(endless, [(0, Health::Recovering), (70, Health::Stalled)]);
}

#[test]
fn the_oldest_item_is_the_first_that_has_not_left() {
    let mut tracker = HealthTracker::new(at(0), at(0));
    (0..=1000).for_each(|s| tracker.sample(at(s), &queued(2 * s + 2, s + 2), None));
    let oldest = tracker.oldest_queued().unwrap();
    assert!((at(480)..=at(500)).contains(&oldest), "{oldest:?}");
}

#[test]
fn an_eta_counts_the_hold_and_the_pace() {
    let pace = Some(Pace { per_second: 2.0, source: PaceSource::Declared });
    let held = Gauge { pace, ..waiting(WaitReason::Reset, 30) };
    assert_eq!(held.eta(at(0), 100, 500.0), Some(Duration::from_secs(80)));
    assert_eq!(Gauge::default().eta(at(0), 100, 0.0), None);
    let stopped = Gauge { stopped: Some(crate::Outcome::CANCELLED), ..Gauge::default() };
    assert_eq!(stopped.eta(at(0), 100, 0.001), None);
}
