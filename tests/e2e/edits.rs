//! Editing a list repeats no write, skips no new one, and loses no document.

use crate::support::*;

/// A job whose rows all post the same order.
struct Orders {
    server: Server,
    job: Sandbox,
}

impl Orders {
    fn new() -> Orders {
        Orders { server: Server::start(|request| Reply::text(request.number.to_string())), job: sandbox() }
    }

    fn row(&self, mut fields: Value) -> String {
        fields["url"] = json!(self.server.url("/orders"));
        fields["body"] = json!("one lamp");
        fields.to_string()
    }

    /// Rows that differ only in `meta`.
    fn rows(&self, customers: &[&str]) -> Vec<String> {
        customers.iter().map(|customer| self.row(json!({"customer": customer}))).collect()
    }

    /// Runs a list, and returns how many requests that took.
    #[track_caller]
    fn run(&self, lines: impl IntoIterator<Item = String>, exit: i32) -> usize {
        let before = self.server.count();
        self.job.write_lines("items.jsonl", lines);
        self.job.forbear("run items.jsonl").exits(exit);
        self.server.count() - before
    }

    fn id_and_answer(&self, index: usize) -> [Value; 2] {
        let record = &self.job.records()[index];
        [record["id"].clone(), record["document"]["content"].clone()]
    }
}

fn pipe(job: &Sandbox, line: &str) -> Finished {
    let mut running = job.start("run -");
    running.feed(line);
    running.wait()
}

#[test]
fn like_writes_keep_their_items_when_others_move_come_and_go() {
    let orders = Orders::new();
    assert_eq!(orders.run(orders.rows(&["ann", "bob", "cy"]), 0), 3);
    let cy = orders.id_and_answer(2);

    for (customers, sent) in [
        (&["cy", "bob", "ann"][..], 0),
        (&["cy", "ann"], 0),
        (&["dee", "cy", "ann"], 1),
        (&["cy", "ann", "eve"], 1),
        (&["bob", "cy", "ann", "eve", "dee"], 0),
    ] {
        assert_eq!(orders.run(orders.rows(customers), 0), sent, "{customers:?}");
        assert_eq!(orders.id_and_answer(customers.iter().position(|name| *name == "cy").unwrap()), cy);
    }
}

#[test]
fn meta_edited_in_place_sends_nothing() {
    let orders = Orders::new();
    orders.run(orders.rows(&["ann", "bob", "cy"]), 0);
    let cy = orders.id_and_answer(2);

    assert_eq!(orders.run(orders.rows(&["bob", "Cyril"]), 0), 0);

    assert_eq!(orders.id_and_answer(1), cy);
}

#[test]
fn a_write_is_not_sent_again_when_its_broken_row_is_mended() {
    in_parallel([Value::Null, json!("order-1")], |id| {
        let orders = Orders::new();
        orders.run([orders.row(json!({"id": id}))], 0);
        let first = orders.id_and_answer(0);

        for (note, broken) in
            [orders.row(json!({"id": id, "priority": "high"})), "{".into()].into_iter().enumerate()
        {
            assert_eq!(orders.run([broken], 1), 0);
            orders.job.forbear("retry --reason invalid_input").exits(1);
            orders.run([orders.row(json!({"id": id, "note": note}))], 0);
        }

        assert_eq!((orders.server.count(), orders.id_and_answer(0)), (1, first));
    });
}

#[test]
fn a_sent_write_that_changes_waits_for_a_retry_or_for_the_edit_to_be_undone() {
    in_parallel([Value::Null, json!("order-1")], |id| {
        let orders = Orders::new();
        let list = |shop| [orders.row(json!({"id": id, "headers": {"X-Shop": shop}}))];
        orders.run(list("7"), 0);

        assert_eq!(orders.run(list("8"), 1), 0);
        let withheld = json!({"reason": "write_not_repeated", "document": {"stale": true}, "history": [{}]});
        assert_has(&orders.job.record(), withheld);
        orders.job.forbear("run --expect 1").exits(1);
        orders.job.forbear("run --expect ''").exits(1);
        orders.run(list("7"), 0);
        orders.run(list("9"), 1);
        assert_eq!(orders.server.count(), 1);

        orders.job.forbear("retry --reason write_not_repeated").exits(0);
        assert_eq!(orders.server.requests()[1].header("x-shop"), Some("9"));
    });
}

#[test]
fn a_write_that_changes_before_it_is_sent_goes_out_as_edited() {
    let orders = Orders::new();
    let list = |shop| [orders.server.url("/"), orders.row(json!({"headers": {"X-Shop": shop}}))];
    orders.job.write_lines("items.jsonl", list("7"));
    orders.job.forbear("run items.jsonl --max-requests 1 --robots off").exits(75);

    assert_eq!(orders.run(list("8"), 0), 1);

    assert_eq!(orders.server.requests()[1].header("x-shop"), Some("8"));
}

#[test]
fn a_rotated_token_repeats_no_write_and_another_account_is_not_passed_over() {
    let orders = Orders::new();
    let list = |tokens: &[&str]| -> Vec<_> {
        tokens.iter().map(|token| orders.row(json!({"headers": {"Authorization": token}}))).collect()
    };
    orders.run(list(&["ann-1"]), 0);

    assert_eq!(orders.run(list(&["ann-2"]), 0), 0);
    assert_eq!(orders.run(list(&["ann-2", "bob"]), 0), 1);
    assert_eq!(orders.run(list(&["ann-2", "cy"]), 1), 0);
    assert_eq!(orders.job.records()[1]["reason"], "write_not_repeated");
}

#[test]
fn a_piped_write_is_new_with_new_meta_and_withheld_with_a_new_header() {
    let orders = Orders::new();
    for row in orders.rows(&["ann", "bob", "ann"]) {
        pipe(&orders.job, &row).exits(0);
    }

    pipe(&orders.job, &orders.row(json!({"customer": "bob", "headers": {"X-Shop": "8"}}))).exits(1);

    assert_eq!(orders.job.records()[2]["reason"], "write_not_repeated");
    assert_eq!(orders.server.count(), 2);
}

#[test]
fn a_row_with_a_new_token_keeps_its_document_until_another_is_accepted() {
    let server = Server::start(|request| match request.number {
        1 => Reply::text("first"),
        2 => Reply::status(401),
        _ => Reply::text("second"),
    });
    let job = sandbox();
    let run_with = |token: &str| {
        job.write_lines("urls.txt", [server.url(&format!("/?token={token}"))]);
        run_one(&job, "urls.txt")
    };
    run_with("a");

    assert_has(
        &run_with("bb"),
        json!({"reason": "unauthorized", "document": {"content": "first", "stale": true}}),
    );
    assert_has(&run_with("ccc"), accepted("second"));
}

#[test]
fn arguments_and_piped_rows_add_to_those_of_earlier_runs() {
    in_parallel([false, true], |is_piped| {
        let (server, job) = (Server::healthy(), sandbox());

        for key in ["alpha", "beta", "beta", "alpha", "beta"] {
            let url = server.url(&format!("/?api_key={key}"));
            if is_piped { pipe(&job, &url) } else { job.forbear(format!("run {url}")) }.exits(0);
        }

        assert_has(
            &json!(job.records()),
            json!([accepted("page /?api_key=alpha"), accepted("page /?api_key=beta")]),
        );
        assert_has(&job.status(), json!({"duplicates": 0, "requests": 2}));
    });
}

#[test]
fn a_piped_id_cannot_be_given_to_another_url() {
    let (server, job) = (Server::healthy(), sandbox());
    let row = |path, expect| json!({"id": "p1", "url": server.url(path), "expect": expect}).to_string();
    pipe(&job, &row("/a", "Page")).exits(1);

    pipe(&job, &row("/a", "page")).exits(0);
    pipe(&job, &row("/b", "page")).exits(2).says("p1");

    assert_has(&job.record(), accepted("page /a"));
}
