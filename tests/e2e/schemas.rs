//! What other programs are told of forbear: schemas, completions and man pages.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs the Python package jsonschema"]
fn real_records_and_the_manuals_examples_fit_the_schemas() {
    let server = patchy();
    let job = with_rows([
        json!({"url": server.url("/a"), "expect_regex": ".", "claims": "pricing", "shelf": 4}),
        json!({"url": server.url("/missing")}),
        json!({"url": "nonsense"}),
    ]);
    job.forbear("run items.jsonl -o records.jsonl").exits(1);

    let run = Command::new(PYTHON)
        .args(["-c", include_str!("schemas.py"), env!("CARGO_MANIFEST_DIR")])
        .arg(job.path("records.jsonl"))
        .output()
        .expect("scripts/test installs jsonschema");

    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = sandbox().forbear(format!("completions {shell}")).exits(0);
        assert!(["refresh", "allow-private"].iter().all(|word| script.text().contains(word)), "{shell}");
    }
}

#[test]
fn there_is_a_man_page_for_each_command() {
    let user = sandbox();
    assert!(user.forbear("man").exits(0).text().contains(".TH forbear 1"));

    user.forbear("man -o man1").exits(0);

    assert!(String::from_utf8(user.read("man1/forbear-run.1")).unwrap().contains("deadline"));
}
