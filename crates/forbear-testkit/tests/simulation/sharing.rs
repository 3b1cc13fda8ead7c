//! Runs and processes that share a ledger.

use std::time::Duration;

use forbear_core::Rate;

use super::*;

#[test]
fn ten_processes_keep_to_one_rate_together() {
    for seed in SEEDS {
        let mut simulation =
            Simulation::new(SimulatedSite { latency: 0.08, ..SimulatedSite::default() }, seed);
        simulation.processes = 10;
        simulation.ceilings.rates =
            vec![Rate { count: 60.try_into().unwrap(), window: Duration::from_secs(60) }];
        assert_eq!(simulation.run(600), [Outcome::SUCCESS; 600]);
        assert!(simulation.hits.windows(61).all(|hits| hits[60].arrived - hits[0].arrived > 60.0));
        assert!(simulation.elapsed() < 620.0);
    }
}

#[test]
fn several_processes_find_one_limit_together() {
    let mut simulation = Simulation::new(limited(Algorithm::Sliding, 100, 10.0, LimitDialect::Silent), 0);
    simulation.processes = 5;
    assert_eq!(simulation.run(5000), [Outcome::SUCCESS; 5000]);
    assert!(simulation.pace(100.0, 450.0) >= 9.0 && simulation.rejected_after(100.0) <= 0.02);
}

#[test]
fn the_next_run_starts_near_the_learned_rate() {
    let mut simulation = deliver(limited(Algorithm::Bucket(0.2), 50, 1.0, LimitDialect::Nginx), 2000, 0);
    simulation.sleep(3600.0);
    let began = simulation.elapsed();
    simulation.run(500);
    let pace = simulation.pace(began, simulation.elapsed()) / 50.0;
    assert!(pace >= 0.9 && simulation.rejected_after(began) <= 0.02, "{}", percent(pace));
}
