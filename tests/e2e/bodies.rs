//! HTTP 200 is not success: the body must be whole, on time and of a bearable size.

use crate::support::*;

/// Room for a debug build, and well under the bodies that these tests send.
const BOUNDED_MEMORY: usize = 128 * MIB;

/// Each way to lose the end of `body`.
fn truncations(body: &[u8]) -> Vec<Reply> {
    let whole = || Reply::binary(body.to_vec());
    let mut half_a_gzip = Encoding::Gzip.encode(body);
    half_a_gzip.truncate(half_a_gzip.len() / 2);
    let half_a_gzip = Reply::binary(half_a_gzip).header("content-encoding", "gzip");
    vec![
        whole().cut_after(40),
        whole().chunked().cut_after(40),
        whole().encoded(Encoding::Gzip).cut_after(40),
        whole().encoded(Encoding::Gzip).chunked().cut_after(40),
        // HTTP sees nothing wrong with these two: only the decoder can tell.
        half_a_gzip.clone().until_close(),
        half_a_gzip,
    ]
}

#[test]
fn a_truncated_body_is_never_accepted() {
    in_parallel(truncations(&noise(1, 100)), |reply| {
        let server = Server::always(reply);

        let record = fetch(&server, &format!("--attempts 2 {QUICK}"));

        assert_has(&record, unresolved("retry_exhausted", "truncated"));
        assert_eq!(server.count(), 2);
    });
}

#[test]
fn a_truncated_body_is_retried_and_leaves_no_trace_in_the_whole_one() {
    let body = noise(1, 100);
    in_parallel(truncations(&body), |reply| {
        let record = fetch(&Server::script([reply, Reply::binary(body.clone())]), QUICK);

        assert_has(&record, accepted(&body));
        assert_has(&record["history"], json!([{"reason": "truncated"}, {"reason": null}]));
    });
}

#[test]
fn a_whole_body_is_accepted_however_it_is_framed() {
    let whole = || Reply::text("whole");
    in_parallel([whole(), whole().chunked(), whole().until_close()], |reply| {
        assert_has(&fetch(&Server::always(reply), ""), accepted("whole"));
    });
}

#[test]
fn what_follows_the_last_compressed_member_is_ignored_unless_it_is_a_cut_one() {
    in_parallel([Encoding::Gzip, Encoding::Zlib], |encoding| {
        let member = encoding.encode(b"whole");
        let followed_by = |rest: &[u8]| {
            Reply::binary([&member, rest].concat()).header("content-encoding", encoding.token())
        };
        let record = |reply| fetch(&Server::always(reply), "--attempts 1");

        for padding in [&b"\n"[..], &[0; 100_000], b"<!-- 12 ms -->"] {
            assert_has(&record(followed_by(padding)), accepted("whole"));
        }
        assert_has(&record(followed_by(&[&member[..], b"\r\n"].concat())), accepted("wholewhole"));
        for cut in [
            followed_by(&member[..1]),
            followed_by(&member[..member.len() - 1]),
            followed_by(&[0; 100]).cut_after(member.len() + 50),
        ] {
            assert_has(&record(cut), unresolved("retry_exhausted", "truncated"));
        }
    });
}

#[test]
fn an_endless_drip_or_silence_times_out_on_time() {
    in_parallel([Reply::drip(secs(1)), Reply::hang()], |reply| {
        let (server, job) = (Server::always(reply), sandbox());

        let run = job.forbear(format!("run {} --timeout 2s --attempts 1", server.url("/"))).exits(1);

        assert_has(&job.record(), unresolved("retry_exhausted", "timeout"));
        assert!(run.took() >= secs(2), "gave up after {:?}", run.took());
        assert!(run.ended - server.requests()[0].arrived < secs(2) + PROMPTLY, "took {:?}", run.took());
    });
}

/// Four seconds of body, at 200 KB/s.
fn steady() -> Server {
    Server::always(Reply::binary(noise(1, 20_000)).repeated(40, millis(100)))
}

#[test]
fn a_steady_body_may_outlast_the_default_timeout() {
    // The default is at most half of the deadline.
    assert_has(&fetch(&steady(), "--deadline 7s --attempts 1"), accepted(noise(1, 20_000).repeat(40)));
}

#[test]
fn a_steady_body_may_not_outlast_a_given_timeout() {
    assert_has(&fetch(&steady(), "--timeout 500ms --attempts 1"), unresolved("retry_exhausted", "timeout"));
}

#[test]
fn a_body_over_the_limit_is_too_large_whether_or_not_it_is_announced() {
    let large = || Reply::binary(noise(1, 100_000)).repeated(30, millis(0));
    in_parallel([large(), large().chunked()], |reply| {
        let server = Server::always(reply);

        assert_has(&fetch(&server, "--max-body 1MB"), unresolved("content_invalid", "too_large"));
        assert_eq!(server.count(), 1);
    });
}

#[test]
fn a_gzip_bomb_is_too_large_in_bounded_memory() {
    let server = Server::always(Reply::binary(gzip_bomb(1024)).header("content-encoding", "gzip"));
    let job = sandbox();

    let run = job.forbear(format!("run {} --max-body 10MB", server.url("/"))).exits(1);

    assert_has(&job.record(), unresolved("content_invalid", "too_large"));
    assert_eq!(server.count(), 1);
    assert!(run.peak_memory() < BOUNDED_MEMORY, "peaked at {} MiB", run.peak_memory() / MIB);
}

#[test]
fn a_slow_200_mb_body_is_kept_in_bounded_memory() {
    let piece = noise(1, 2_000_000);
    let server = Server::always(Reply::binary(piece.clone()).repeated(100, millis(30)));
    let job = sandbox();

    let run = job.forbear(format!("run {} --max-body 300MB", server.url("/"))).exits(0);

    assert_all_have(&job.export("--content none"), 1, accepted(piece.repeat(100)));
    assert!(run.peak_memory() < BOUNDED_MEMORY, "peaked at {} MiB", run.peak_memory() / MIB);
}
