//! Servers that declare what is left of their budget.

use std::sync::Mutex;

use forbear_testkit::in_parallel;

use super::*;

const WINDOWS: u64 = 30;

/// The share of the best possible pace, over the first [`WINDOWS`] windows.
fn pace(algorithm: Algorithm, limit: u64, window: f64, dialect: LimitDialect, seed: u64) -> f64 {
    let site = limited(algorithm, limit, window, dialect);
    let rate = limit as f64 / window;
    let simulation = deliver(site, limit * (WINDOWS + 2), seed);
    let case = format!("{algorithm:?} {limit}/{window}s {dialect:?} seed {seed}");
    assert_eq!(simulation.rejected_after(0.0), 0.0, "{case}");
    let pace = simulation.pace(0.0, WINDOWS as f64 * window) / rate;
    println!("{case}: {}", percent(pace));
    pace
}

fn slowest(limits: &[(u64, f64)]) -> f64 {
    let paces = Mutex::new(Vec::new());
    in_parallel(ALGORITHMS, |algorithm| {
        for &(limit, window) in limits {
            for (seed, dialect) in SEEDS.zip([LimitDialect::Ietf, LimitDialect::Epoch, LimitDialect::Ietf]) {
                let pace = pace(algorithm, limit, window, dialect, seed);
                paces.lock().expect("no panic holds the lock").push(pace);
            }
        }
    });
    paces.into_inner().expect("no panic holds the lock").into_iter().fold(f64::MAX, f64::min)
}

#[test]
fn a_declared_limit_is_used_fully_with_nothing_rejected() {
    let slowest = slowest(&[(1, 60.0), (60, 60.0), (100, 10.0), (2000, 10.0), (900, 900.0), (5000, 3600.0)]);
    println!("declared, windows of 10 s to an hour: at worst {}", percent(slowest));
    assert!(slowest >= 0.95);
}

/// A reset in whole seconds is coarse for so short a window, but it must still be waited for.
#[test]
fn a_declared_window_of_a_second_is_used_nearly_fully_with_nothing_rejected() {
    let slowest = slowest(&[(50, 1.0), (1000, 1.0)]);
    println!("declared, windows of a second: at worst {}", percent(slowest));
    assert!(slowest >= 0.85);
}

#[test]
fn work_that_fits_the_allowance_goes_at_once() {
    let simulation = deliver(limited(Algorithm::Fixed, 5000, 3600.0, LimitDialect::Epoch), 1000, 0);
    assert!(simulation.elapsed() < 15.0, "{} s", simulation.elapsed());
}
