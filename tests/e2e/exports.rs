//! Exports as files, as a table and as a web archive.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::process::Command;

use crate::support::*;

const LAMP: &str = "<!doctype html><title>=Lamp</title><h1>Lamp</h1><p>Price: 40</p>";

fn picture() -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n", &noise(1, MIB)[..]].concat()
}

fn shop() -> Server {
    Server::start(|request| match request.path.as_str() {
        "/missing" => Reply::status(404),
        "/picture" => Reply::binary(picture()),
        "/data" => Reply::json(r#"{"price":40}"#),
        _ => Reply::html(LAMP).encoded(Encoding::Gzip).chunked(),
    })
}

/// A job that has fetched a page, a picture and JSON, and lacks a fourth item.
fn fetched(server: &Server) -> Sandbox {
    let job = with_urls(["/lamp", "/picture", "/data", "/missing"].map(|path| server.url(path)));
    job.forbear("run urls.txt").exits(1);
    job
}

fn index(job: &Sandbox) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&job.read("out/index.jsonl"))
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn entries(job: &Sandbox) -> usize {
    fs::read_dir(job.path("out")).unwrap().count()
}

#[test]
fn files_hold_each_document_and_the_index_holds_each_item() {
    let job = fetched(&shop());
    for (form, extension, start) in [("markdown", ".md", "# Lamp"), ("raw", ".html", LAMP)] {
        job.forbear(format!("export -o out/ --content {form}")).exits(0);

        let index = index(&job);
        let expected = [(extension, start.into()), (".png", picture()), (".json", br#"{"price":40}"#.into())];
        for (name, (extension, start)) in column(&index[..3], "file").into_iter().zip(expected) {
            assert!(
                name.ends_with(extension) && job.read(&format!("out/{name}")).starts_with(&start),
                "{name}"
            );
        }
        assert_has(&index[0], json!({"state": "success", "document": {"title": "=Lamp", "content": null}}));
        assert_has(&index[3], json!({"reason": "not_found", "file": null}));
        assert_eq!(entries(&job), 4);
    }
    assert!(!job.files().iter().any(|name| name.starts_with('.')), "{:?}", job.files());
}

#[test]
fn names_stay_inside_the_folder_and_apart_from_each_other() {
    let server = shop();
    let long = format!("/{}", "%C3%A9".repeat(400));
    let rows =
        [("../up", "/..%2F..%2Fup"), ("a", "/page"), ("A", "/PAGE"), ("CON", "/nul"), ("index", &long)];
    let job = with_rows(rows.map(|(id, path)| json!({"id": id, "url": server.url(path)})));

    job.forbear("run items.jsonl -o out/").exits(0);

    let names: HashSet<_> = column(&index(&job), "file").into_iter().map(str::to_lowercase).collect();
    assert_eq!((names.len(), entries(&job)), (5, 6));
    assert!(names.iter().all(|name| name.len() < 100 && !name.contains(['/', '\\', ':'])), "{names:?}");
}

#[test]
fn a_folder_with_anything_of_the_users_in_it_is_left_alone() {
    let server = shop();
    let job = fetched(&server);
    job.forbear("export -o out/").exits(0);
    job.write("out/notes.txt", "mine");
    fs::create_dir(job.path("other")).unwrap();
    job.write("other/notes.txt", "mine");
    job.write("other/index.jsonl", r#"{"file": "notes.txt"}"#);

    for target in ["out/", "other", ".", "..", "urls.txt/", "-"] {
        job.forbear(format!("export --format files -o {target}")).exits(2);
    }
    job.forbear("export --format csv -o out").exits(2);
    job.forbear(format!("run {} --add -o out/", server.url("/new"))).exits(2);

    assert_eq!((entries(&job), server.visits("/new")), (5, 0));
    assert_eq!(job.read("other/notes.txt"), b"mine");
}

#[test]
fn an_export_that_fails_leaves_the_earlier_one() {
    let job = fetched(&shop());
    for (target, file) in [("out/", "out/index.jsonl"), ("out.warc.gz", "out.warc.gz")] {
        job.forbear(format!("export --unresolved -o {target}")).exits(0);
        let earlier = job.read(file);

        job.forbear_with_file_limit(MIB - 4096, format!("export -o {target}")).exits(2).says("export");

        assert_eq!(job.read(file), earlier);
        assert!(!job.files().iter().any(|name| name.starts_with('.')), "{:?}", job.files());
    }
}

#[test]
fn a_table_has_the_users_columns_first_and_no_formula() {
    let server = shop();
    let (lamp, missing) = (server.url("/lamp"), server.url("/missing"));
    let job = with_rows([
        json!({"url": lamp, "id": "a", "State": "Ohio", "change": -5, "sku": "x,\"é\""}),
        json!({"url": missing, "id": "b", "=note": "@SUM(A1)", "sku": null}),
    ]);

    job.forbear("run items.jsonl --content none -o out.csv").exits(1);

    let table = String::from_utf8(job.read("out.csv")).unwrap();
    let starts = [
        "\u{feff}url,id,meta.State,change,sku,'=note,state,reason,detail,next_action,".to_owned(),
        format!("{lamp},a,Ohio,-5,\"x,\"\"é\"\"\",,success,,,,"),
        format!("{missing},b,,,,'@SUM(A1),permanent,not_found,"),
    ];
    let rows: Vec<_> = table.split_terminator("\r\n").collect();
    assert!(
        rows.len() == 3 && rows.iter().zip(starts).all(|(row, start)| row.starts_with(&start)),
        "{table}"
    );
    assert!(rows[1].contains(",'=Lamp,"), "{table}");
}

#[test]
fn an_archive_has_a_gzip_member_for_each_record() {
    let job = fetched(&shop());
    job.forbear("export -o out.warc.gz").exits(0);

    let archive = job.read("out.warc.gz");
    let (mut rest, mut kinds) = (&archive[..], Vec::new());
    while !rest.is_empty() {
        let mut record = Vec::new();
        flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut record).unwrap();
        let record = String::from_utf8_lossy(&record);
        let fields = record.strip_prefix("WARC/1.1\r\nWARC-Type: ").unwrap();
        kinds.push(fields.lines().next().unwrap().to_owned());
    }
    assert_eq!(kinds.join(" "), format!("warcinfo {}metadata", "response metadata ".repeat(3)));
}

#[test]
#[ignore = "needs warcio"]
fn warcio_reads_an_archive_back_and_finds_its_digests_right() {
    const READ_BACK: &str = "
import hashlib, sys
from warcio.archiveiterator import ArchiveIterator
for record in ArchiveIterator(open(sys.argv[1], 'rb'), check_digests='raise'):
    body = record.content_stream().read()
    assert record.digest_checker.passed is True
    if record.rec_type == 'response':
        assert int(record.http_headers['Content-Length']) == len(body)
        assert 'Content-Encoding' not in record.http_headers and 'Transfer-Encoding' not in record.http_headers
        print(record.rec_headers['WARC-Target-URI'], hashlib.sha256(body).hexdigest())
";
    let server = shop();
    let job = fetched(&server);
    let expected =
        [("/lamp", sha256(LAMP)), ("/picture", sha256(picture())), ("/data", sha256(r#"{"price":40}"#))]
            .map(|(path, digest)| format!("{} {digest}\n", server.url(path)));

    for name in ["out.warc.gz", "out.warc"] {
        job.forbear(format!("export -o {name}")).exits(0);
        let read = Command::new(PYTHON)
            .args(["-c", READ_BACK])
            .arg(job.path(name))
            .output()
            .expect("scripts/test installs warcio");
        assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
        assert_eq!(String::from_utf8_lossy(&read.stdout), expected.concat());
    }
}
