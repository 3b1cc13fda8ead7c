//! Prints, as SVG, the pace against a limit that moves and that the server never states.

use forbear_testkit::simulation::{Algorithm, Limiter, SimulatedSite, Simulation};

/// From when each limit holds, in seconds and requests a second.
const LIMITS: [(f64, u64); 4] = [(0.0, 50), (45.0, 20), (90.0, 80), (135.0, 40)];
const SECONDS: u32 = 180;
/// The top of the chart, in requests a second.
const TOP: u32 = 100;

fn x(second: f64) -> f64 {
    50.0 + second * 690.0 / f64::from(SECONDS)
}

fn y(rate: f64) -> f64 {
    270.0 - rate.min(TOP.into()) * 230.0 / f64::from(TOP)
}

fn line(points: impl Iterator<Item = (f64, f64)>, style: &str) {
    let points: Vec<_> = points.map(|(second, rate)| format!("{:.0},{:.1}", x(second), y(rate))).collect();
    println!(r#"<polyline fill="none" {style} points="{}"/>"#, points.join(" "));
}

fn label(x: f64, y: f64, style: &str, text: impl std::fmt::Display) {
    println!(r#"<text x="{x:.0}" y="{y:.0}" {style}>{text}</text>"#);
}

fn main() {
    let limiter = Some(Limiter::new(Algorithm::Bucket(0.25), LIMITS[0].1, 1.0));
    let mut simulation = Simulation::new(
        SimulatedSite { limiter, changes: LIMITS.into(), latency: 0.05, ..SimulatedSite::default() },
        0,
    );
    simulation.run(9000);
    let end = f64::from(SECONDS);

    let font = r#"font-family="sans-serif" font-size="12""#;
    println!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 300" {font}>"#);
    println!(r#"<rect width="760" height="300" fill="white"/>"#);
    for rate in (0..=TOP).step_by(20).map(f64::from) {
        line([(0.0, rate), (end, rate)].into_iter(), r#"stroke="gainsboro""#);
        label(x(0.0) - 6.0, y(rate) + 4.0, r#"text-anchor="end""#, format_args!("{rate}/s"));
    }
    for second in (0..=SECONDS).step_by(30).map(f64::from) {
        label(x(second), y(0.0) + 18.0, r#"text-anchor="middle""#, format_args!("{second} s"));
    }

    let ends = LIMITS.iter().skip(1).map(|limit| limit.0).chain([end]);
    let steps = LIMITS
        .iter()
        .zip(ends)
        .flat_map(|(&(from, rate), until)| [(from, rate as f64), (until, rate as f64)]);
    line(steps, r#"stroke="black" stroke-dasharray="5 3""#);
    let seconds = || (0..SECONDS).map(f64::from);
    line(
        seconds().map(|at| (at + 0.5, simulation.pace(at, at + 1.0))),
        r#"stroke="royalblue" stroke-width="2""#,
    );
    let rejected = |at: f64| simulation.between(at, at + 1.0).filter(|hit| hit.rejected).count() as f64;
    line(seconds().map(|at| (at + 0.5, rejected(at))), r#"stroke="crimson""#);

    label(50.0, 22.0, "", "The server's limit (dashed)");
    label(240.0, 22.0, r#"fill="royalblue""#, "Accepted");
    label(330.0, 22.0, r#"fill="crimson""#, "Rejected");
    println!("</svg>");
}
