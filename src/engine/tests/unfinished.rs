//! A 202, by which a server says that it is still preparing the response.

use serde_json::json;

use super::world::*;

const PAGE: [&str; 1] = ["https://api.test/statistics"];

#[tokio::test(start_paused = true)]
async fn a_read_is_asked_for_again_until_it_is_ready() {
    for (reply, times) in [(Reply::status(202), 12), (Reply::status(202).header("retry-after", 5), 100)] {
        let mut requests = 0;
        let world = World::new(move |_| {
            requests += 1;
            if requests <= times { reply.clone() } else { Reply::page("done") }
        });
        assert_eq!(labels(&world.run(&PAGE, "expect = 'done'").await), ["success"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_never_ready_fails_and_blames_no_host() {
    for (settings, expected) in
        [("", "retry_exhausted/not_ready"), ("budget = '5s'", "budget_exhausted/not_ready")]
    {
        let world = World::replying([Reply::status(202)]);
        let items = world.run(&urls("https://api.test", 8), &format!("{settings}\nbackoff = '10s'")).await;
        assert_eq!(labels(&items), [expected; 8]);
    }
}

#[tokio::test(start_paused = true)]
async fn its_wait_holds_that_url_alone_and_outlives_the_run() {
    let world = World::replying([Reply::status(202).header("retry-after", 600), Reply::page("")]);
    let (began, list) = (world.clock.now(), urls("https://api.test", 3));
    for _run in 0..2 {
        let items = world.run(&list, "budget = '1m'").await;
        assert_eq!(labels(&items), ["deferred/server_wait", "success", "success"]);
    }
    assert!(world.seen().len() == 3 && world.clock.now().since(began) < secs(5));

    assert_eq!(labels(&world.run(&list, "budget = '1h'").await), ["success"; 3]);
    assert!(world.seen()[3].sent.since(began) >= secs(600));
}

#[tokio::test(start_paused = true)]
async fn to_a_write_it_is_a_success() {
    let world = World::replying([Reply::status(202)]);
    let items = world.run(&[json!({"url": PAGE[0], "method": "POST", "body": "data"})], "").await;
    assert_eq!((labels(&items), world.seen().len()), (vec!["success".to_owned()], 1));
}
