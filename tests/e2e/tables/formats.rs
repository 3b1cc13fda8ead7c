use super::*;

const OBJECTS: &str = r#"[
    {"id": 9007199254740993, "big": 123456789012345678901, "price": 1.5, "ok": true, "zip": "01067", "note": "=1+1",
     "address": {"city": "Köln"}, "tags": ["a", 1]},
    {"id": -2, "big": 1, "price": 2, "ok": null, "zip": "1", "note": "a,\"b\"\nc", "address": null, "tags": []}]"#;

fn job() -> (Sandbox, Server) {
    let server = Server::always(Reply::json(OBJECTS));
    let job = with_urls([server.url("/things")]);
    job.forbear("run urls.txt --field 'first=$[0].address' --field 'price=$[0].price'").exits(0);
    (job, server)
}

#[test]
fn objects_flatten_in_csv() {
    let (job, _server) = job();

    job.forbear("export --items -o out.csv").exits(0);

    let expected = "id,big,price,ok,zip,note,address.city,tags\n\
        9007199254740993,123456789012345678901,1.5,true,01067,'=1+1,Köln,\"[\"\"a\"\",1]\"\n-2,1,2,,1,\"a,\"\"b\"\"\nc\",,[]\n";
    assert_eq!(text(&job, "out.csv"), expected);
}

#[test]
#[ignore = "needs the Python packages duckdb, pandas and openpyxl"]
fn other_programs_read_every_format_with_its_types() {
    let (job, _server) = job();

    for format in ["csv", "xlsx", "parquet", "sqlite"] {
        job.forbear(format!("export --items -o items.{format}")).exits(0);
        job.forbear(format!("export -o records.{format}")).exits(0);
    }

    python(&job, include_str!("read_back.py"));
}

#[test]
fn a_database_is_replaced_only_if_it_is_an_untouched_export() {
    let (job, _server) = job();
    job.forbear("export --items -o out.sqlite").exits(0);
    job.forbear("export --items -o out.sqlite").exits(0);

    job.sql("out.sqlite", "DELETE FROM items WHERE id < 0");
    job.forbear("export --items -o out.sqlite").exits(2).says("has been changed");
    job.write("other.sqlite", job.read("forbear.db"));
    job.forbear("export -o other.sqlite").exits(2).says("it is a database");
}

#[test]
fn a_stream_has_each_item_once_and_the_quick_ones_first() {
    let server = Server::start(|request| match &*request.path {
        "/slow" => Reply::json(r#"[{"id": 1}]"#).after(secs(2)),
        _ => Reply::json(r#"[{"id": 1}, {"id": 2}]"#),
    });
    let job = with_urls([server.url("/first"), server.url("/slow"), server.url("/quick"), "no url".into()]);

    let records = job.forbear("run urls.txt --stream").exits(1).json_lines();

    assert_eq!(
        column(&records, "url"),
        [&*server.url("/first"), &*server.url("/quick"), &*server.url("/slow"), "no url"]
    );
    assert_eq!(
        job.forbear("refresh --stream --items --key $.id").json_lines(),
        [json!({"id": 1}), json!({"id": 2})]
    );
}

#[test]
fn a_stream_refuses_the_flags_of_a_folder_unless_there_is_one() {
    let server = Server::healthy();
    let job = with_urls(server.urls(1));

    job.forbear("run urls.txt --stream --front-matter").exits(2).says("-o DIR/");

    assert_eq!(server.count(), 0);
    assert_eq!(job.forbear("run urls.txt --stream --front-matter -o pages/").exits(0).json_lines().len(), 1);
}
