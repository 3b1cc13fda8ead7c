use serde_json::json;

use super::*;
use crate::model::request::RequestSpec;

fn read(body: &Value, is_graphql: bool) -> String {
    match find(body.to_string().as_bytes(), is_graphql) {
        Some(ApiError::Failed(words)) => format!("failed: {words}"),
        Some(ApiError::Partial(words)) => format!("partial: {words}"),
        None => "fine".to_owned(),
    }
}

#[test]
fn a_graphql_reply_fails_if_it_has_errors_and_no_data() {
    let errors = json!([{"message": "No such user"}, {"message": "Nor that"}]);
    let (failed, good) = (json!({"data": null, "errors": errors}), json!({"data": {"a": 1}}));
    let long = "x".repeat(2 * MAX_FIELD_BYTES);
    for (body, expected) in [
        (failed.clone(), "failed: No such user"),
        (json!({"errors": errors}), "failed: No such user"),
        (json!({"errors": "Bad query"}), "failed: Bad query"),
        (json!({"data": {}, "errors": errors}), "failed: No such user"),
        (json!({"data": {"a": null, "b": null}, "errors": errors}), "failed: No such user"),
        (json!({"errors": [{"message": "No", "extensions": {"code": "GONE"}}]}), "failed: GONE: No"),
        (json!({"data": {"a": [], "b": null}, "errors": errors}), "partial: No such user"),
        (json!({"data": {"a": long}, "errors": errors}), "partial: No such user"),
        (json!([failed, failed]), "failed: No such user"),
        (json!([good, failed]), "partial: No such user"),
        (json!([good, good]), "fine"),
        (json!({"data": {"a": null}}), "fine"),
        (json!({"data": {"a": 1}, "errors": []}), "fine"),
        (json!({"data": {"a": 1}, "errors": null}), "fine"),
        (json!({"data": {"errors": errors}}), "fine"),
    ] {
        assert_eq!(read(&body, true), expected, "{body}");
    }
}

#[test]
fn other_apis_say_in_their_own_ways_that_they_failed() {
    let rpc = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "No method"}});
    for (body, expected) in [
        (json!({"data": null, "errors": [{"message": "No"}]}), "failed: No"),
        (json!({"errors": [{"message": "No", "locations": []}]}), "failed: No"),
        (rpc.clone(), "failed: -32601: No method"),
        (json!({"id": 1, "result": null, "error": "No"}), "failed: No"),
        (json!([{"jsonrpc": "2.0", "id": 2, "result": 7}, rpc]), "partial: -32601: No method"),
        (json!({"ok": false, "error": "missing_scope", "needed": "read"}), "failed: missing_scope"),
        (json!({"ok": false, "error": "too_long", "channel": "C1"}), "partial: too_long"),
        (json!({"error": {"code": "badvalue", "info": "No"}, "servedby": "a"}), "failed: badvalue: No"),
        (json!({"errors": [{"code": "badvalue", "text": "No"}], "docref": "See"}), "failed: badvalue: No"),
        (json!({"error_message": "No key", "results": [], "status": "REQUEST_DENIED"}), "failed: No key"),
        (json!({"success": false, "errors": [{"message": "No"}], "result": null}), "failed: No"),
        (json!({"stat": "fail", "code": 100, "message": "No key"}), "failed: No key"),
        (json!({"errcode": 40001, "errmsg": "No"}), "failed: 40001: No"),
        (json!({"error": true, "reason": "No"}), "failed: No"),
        (json!({"status": "ERROR", "message": "No"}), "failed: No"),
        (json!({"code": 401, "message": "No"}), "failed: No"),
        (json!({"status": 500, "message": "No", "data": null}), "failed: No"),
        (json!({"code": 200, "message": "Done"}), "fine"),
        (json!({"code": 404, "message": "No", "url": "/monitored"}), "fine"),
        (json!({"Response": "False", "Error": "No"}), "failed: No"),
        (json!({"errors": [{"code": 32, "message": "No"}]}), "partial: 32: No"),
        (json!({"data": [1], "errors": [{"type": "gone", "detail": "No"}]}), "partial: gone: No"),
        (json!({"timed_out": true, "hits": {}}), "partial: timed_out is true"),
        (json!({"timed_out": false, "_shards": {"failed": 2}, "hits": {}}), "partial: _shards.failed is 2"),
        (json!({"took": 3, "errors": true, "items": []}), "partial: errors is true"),
        (json!({"incomplete_results": true, "items": [1]}), "partial: incomplete_results is true"),
        (json!({"tree": [1], "truncated": true}), "partial: truncated is true"),
    ] {
        assert_eq!(read(&body, false), expected, "{body}");
    }
}

#[test]
fn data_that_only_mentions_errors_is_fine() {
    for body in [
        json!({"errors": [{"line": 3, "message": "Unknown owner", "path": "CODEOWNERS"}]}),
        json!({"data": [1], "errors": [{"message": "Row 2 was skipped"}]}),
        json!({"name": "build", "errors": 3, "took": 9}),
        json!({"id": 7, "error": "timeout"}),
        json!({"id": 7, "success": false, "error": "timeout"}),
        json!({"job": "nightly", "status": "error", "message": "Disk full"}),
        json!({"value": 9.81, "error": 0.02}),
        json!({"ok": false}),
        json!({"status": "ok", "reason": "Saved"}),
        json!({"build": 7, "errors": [{"code": "E1", "message": "No such type"}]}),
        json!({"error": null}),
        json!({"error": false, "message": "Saved"}),
        json!({"error": {"code": 0, "message": "No error"}}),
        json!({"errcode": 0, "errmsg": "ok"}),
        json!({"jsonrpc": "2.0", "id": 1, "result": null}),
        json!({"timed_out": false, "_shards": {"failed": 0}, "hits": {}}),
        json!({"text": "Hello", "truncated": true}),
        json!([{"error": "timeout"}, {"data": null, "errors": [{"message": "No"}]}]),
        json!("error"),
    ] {
        assert_eq!(read(&body, false), "fine", "{body}");
    }
}

#[test]
fn a_graphql_request_is_known_in_each_of_its_forms() {
    for (url, content_type, body, expected) in [
        ("/graphql/", "", "", true),
        ("/api?query=%7Bme%7Bid%7D%7D", "", "", true),
        ("/api?extensions=%7B%22persistedQuery%22:1%7D", "", "", true),
        ("/api", "application/graphql", "{ me }", true),
        ("/api", "", r##"{"query": "# Who?\nquery Me { me }"}"##, true),
        ("/api", "", r#"[{"query": "{ me }"}]"#, true),
        ("/repos/graphql/graphql-js/codeowners/errors", "", "", false),
        ("/search?query=query+planner", "", "", false),
        ("/search", "", r#"{"query": "{\"name\": 1}"}"#, false),
        ("/search", "", r#"{"query": {"match_all": {}}}"#, false),
    ] {
        let mut request = RequestSpec::get(format!("https://api.test{url}").parse().unwrap());
        request.headers.insert("content-type".into(), content_type.into());
        request.body = Some(body.into());
        assert_eq!(is_graphql_request(&request), expected, "{url} {body}");
    }
}
