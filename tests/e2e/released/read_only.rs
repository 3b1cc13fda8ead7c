//! A job that its reader cannot write to.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{first_format, stored_records};
use crate::support::*;

/// Runs a program as a user whom permissions bind, which root is not. The sandbox's commands are for `env`.
fn unprivileged(program: impl AsRef<Path>) -> String {
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    format!(
        "{} '{}'",
        if rustix::process::geteuid().is_root() { as_nobody } else { "" },
        program.as_ref().display()
    )
}

/// Runs `read` while the folder and its files have these modes, and checks that it adds no file.
fn with_modes(job: &Sandbox, [folder, files]: [u32; 2], read: impl FnOnce()) {
    let set = |name: &str, mode| fs::set_permissions(job.path(name), Permissions::from_mode(mode)).unwrap();
    let before = job.files();
    before.iter().for_each(|name| set(name, files));
    set("", folder);
    read();
    set("", 0o700);
    assert_eq!(job.files(), before);
}

fn command(job: &Sandbox, line: &str) -> Finished {
    let (program, path) = (unprivileged(env!("CARGO_BIN_EXE_forbear")), job.path("forbear.db"));
    Sandbox::new("env").forbear(format!("{program} {line} --job {}", path.display()))
}

#[test]
fn a_job_of_the_first_format_is_read_where_its_folder_or_its_file_is_read_only() {
    in_parallel([[0o555, 0o444], [0o555, 0o666], [0o777, 0o444]], |modes| {
        let job = first_format();
        job.sql("forbear.db", "PRAGMA journal_mode = WAL");
        with_modes(&job, modes, || {
            let records = command(&job, "export --content raw").exits(0).json_lines();
            assert_has(&json!(records), json!(stored_records()));
            for line in ["status", "explain orders", "report -o -"] {
                command(&job, line).exits(0);
            }
            command(&job, "run").exits(2).says("read-only");
        });
    });
}

#[test]
fn results_in_a_leftover_log_are_read_with_or_without_its_index() {
    // The body is too large for memory, and the job's folder has no room for it either.
    let body = noise(1, MIB);
    let reply = Reply::binary(body.clone());
    let server =
        Server::start(move |request| if request.path == "/1" { reply.clone() } else { Reply::hang() });
    let job = with_urls(server.urls(2));
    let running = job.start("run urls.txt --concurrency 1");
    wait_until("a page was stored", || server.count() == 2 && job.status()["usable"] == 1);
    running.stop(Signal::KILL);
    let read =
        || assert_has(&command(&job, "export --content raw").exits(0).json_lines()[0], accepted(&body));

    with_modes(&job, [0o555, 0o444], read);
    fs::remove_file(job.path("forbear.db-shm")).unwrap();
    with_modes(&job, [0o555, 0o444], read);
    with_modes(&job, [0o777, 0o444], read);
}

/// The test runs itself again as another user, and gives that process the job's path.
#[test]
fn the_library_gives_the_records_of_a_finished_job() {
    const PATH: &str = "READ_ONLY_JOB";
    if let Some(path) = std::env::var_os(PATH) {
        let job = forbear::Job::file(path);
        return tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut run = job.resume().unwrap();
            while let Some(record) = run.next().await.unwrap() {
                println!("{}", record.document().unwrap().content().unwrap());
            }
            assert_eq!(run.finish().await.unwrap().verdict(), forbear::Verdict::Complete);
            assert!(job.retry().unwrap().finish().await.unwrap_err().to_string().contains("read-only"));
        });
    }
    let server = Server::healthy();
    let job = with_urls(server.urls(2));
    job.forbear("run urls.txt").exits(0);

    with_modes(&job, [0o555, 0o444], || {
        let line = format!(
            "{} --nocapture the_library_gives_the_records",
            unprivileged(std::env::current_exe().unwrap())
        );
        let reader = Sandbox::new("env").env(PATH, job.path("forbear.db")).forbear(line).exits(0);
        assert!(reader.text().contains("page /1\npage /2"), "{}", reader.text());
    });
}
