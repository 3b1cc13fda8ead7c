//! Requests that meet a connection which the server is giving up.

use super::world::*;

const PAGE: [&str; 1] = ["https://shop.test/lamp"];
const ORDER: [&str; 1] = ["https://shop.test/orders"];
const ONE_POST: &str = "attempts = 1\nrequest = 'POST'";

/// Gives `reply` on every connection that is not new.
fn stale_unless_alone(reply: u16) -> World {
    World::new(move |request| Reply::status(if request.is_alone { 200 } else { reply }))
}

#[tokio::test(start_paused = true)]
async fn a_read_is_sent_again_at_no_cost_to_its_attempts_or_its_host() {
    let world = stale_unless_alone(Reply::DROPPED);
    let items = world.run(&urls("https://shop.test", 100), "attempts = 1").await;
    assert_eq!(labels(&items), ["success"; 100]);
    assert!(items.iter().all(|item| item.history.iter().map(|entry| entry.attempt).eq([1, 1])));
    assert!(world.alerts.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_sent_again_spends_from_the_budget() {
    let world = stale_unless_alone(Reply::DROPPED);
    world.run(&PAGE, "rate = '1/10s'").await;
    let seen = world.seen();
    assert!(seen[1].sent.since(seen[0].sent) >= secs(10));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_sends_a_request_again_only_once() {
    for (method, reply) in [("GET", Reply::DROPPED), ("POST", Reply::REFUSED)] {
        let world = World::replying([Reply::status(reply)]);
        let items = world.run(&PAGE, &format!("attempts = 2\nrequest = '{method}'")).await;
        assert_eq!(labels(&items), ["retry_exhausted/connection"]);
        assert_eq!(world.seen().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_if_it_was_not_processed() {
    for (reply, expected, requests) in
        [(Reply::REFUSED, "success", 2), (Reply::DROPPED, "needs_review/unknown_outcome", 1)]
    {
        let world = stale_unless_alone(reply);
        assert_eq!(labels(&world.run(&ORDER, ONE_POST).await), [expected]);
        assert_eq!(world.seen().len(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_hop_is_sent_again_even_after_a_write() {
    let see_other = Reply::status(303).header("location", "/receipt");
    let world = World::replying([see_other, Reply::status(Reply::DROPPED), Reply::page("")]);
    assert_eq!(labels(&world.run(&ORDER, ONE_POST).await), ["success"]);
    let paths: Vec<_> = world.seen().iter().map(|seen| seen.url.path().to_owned()).collect();
    assert_eq!(paths, ["/orders", "/receipt", "/receipt"]);
}

#[tokio::test(start_paused = true)]
async fn robots_txt_is_sent_again_too() {
    let world = stale_unless_alone(Reply::DROPPED);
    assert_eq!(labels(&world.run(&PAGE, "attempts = 1\nrobots = 'obey'").await), ["success"]);
    assert_eq!(world.seen().len(), 4);
}
