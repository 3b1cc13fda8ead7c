//! Responses and their bodies.

use forbear_core::Time;
use rusqlite::{Connection, params};

use super::columns::{Cached, Columns, Json};
use crate::body::{Body, CHUNK, Chunks};
use crate::error::{Context, Result, bail};
use crate::store::{Document, Head, RequestId, ResponseId};

const CODEC: &str = "zstd";
/// A chunk's id is its response's, followed by this many bits of position.
const POSITION_BITS: u32 = 24;

fn chunk_ids(response: ResponseId) -> [i64; 2] {
    [response << POSITION_BITS, ((response + 1) << POSITION_BITS) - 1]
}

pub fn insert(db: &Connection, request: RequestId, head: &Head, body: &Body) -> Result<ResponseId> {
    let Head { status, url, final_url, mode, title, cached_at, content_type, headers, fetched_at, is_public } =
        head;
    db.run(
        "INSERT INTO responses (fetched_at, checked_at, request, status, url, final_url, mode, title, cached_at,
             content_type, headers, is_public, bytes, sha256)
         VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![fetched_at.micros(), request, status, url, final_url, Json(mode), title, cached_at.map(Time::micros), content_type, Json(headers), is_public, body.len, body.sha256],
    )?;
    let response = db.last_insert_rowid();
    let [first, _] = chunk_ids(response);
    for (id, frame) in (first..).zip(body.chunks.frames()) {
        let frame = frame.context(|| "cannot read a body back from disk")?;
        db.run("INSERT INTO chunks VALUES (?, ?, ?)", params![id, CODEC, frame])?;
    }
    if let Some(png) = &body.picture {
        db.run("INSERT INTO pictures VALUES (?, ?)", params![response, png])?;
    }
    Ok(response)
}

pub fn delete(db: &Connection, response: ResponseId) -> Result<()> {
    db.run("DELETE FROM responses WHERE id = ?", [response])?;
    db.run("DELETE FROM pictures WHERE response = ?", [response])?;
    db.run("DELETE FROM chunks WHERE id BETWEEN ? AND ?", chunk_ids(response))?;
    Ok(())
}

pub fn document(db: &Connection, id: ResponseId) -> rusqlite::Result<Option<Document>> {
    db.first("SELECT * FROM responses WHERE id = ?", [id], |row| {
        let head = Head {
            status: row.get("status")?,
            url: row.get("url")?,
            mode: row.json("mode")?,
            title: row.get("title")?,
            cached_at: row.get::<_, Option<_>>("cached_at")?.map(Time::from_micros),
            final_url: row.get("final_url")?,
            content_type: row.get("content_type")?,
            headers: row.json("headers")?,
            fetched_at: row.time("fetched_at")?,
            is_public: row.get("is_public")?,
        };
        Ok(Document {
            id,
            head,
            bytes: row.get("bytes")?,
            sha256: row.get("sha256")?,
            checked_at: row.time("checked_at")?,
        })
    })
}

pub fn read(db: &Connection, response: ResponseId, most: u64, mut chunks: Chunks) -> Result<Chunks> {
    if db.first("SELECT 1 FROM responses WHERE id = ?", [response], |_| Ok(()))?.is_none() {
        bail!("a document was replaced while it was being read; try again");
    }
    let [first, last] = chunk_ids(response);
    let mut statement =
        db.prepare_cached("SELECT codec, data FROM chunks WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?")?;
    let mut rows = statement.query(params![first, last, most.div_ceil(CHUNK as u64)])?;
    while let Some(row) = rows.next()? {
        if row.get::<_, String>(0)? != CODEC {
            bail!("a stored body is compressed in a way that this forbear does not know");
        }
        chunks.push(row.get(1)?).context(|| "cannot write a body to disk")?;
    }
    Ok(chunks)
}

pub fn picture(db: &Connection, response: ResponseId) -> Result<Option<Vec<u8>>> {
    Ok(db.first("SELECT png FROM pictures WHERE response = ?", [response], |row| row.get(0))?)
}
