//! Responses and their bodies.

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
    db.run(
        "INSERT INTO responses (status, final_url, content_type, headers, bytes, sha256, fetched_at, checked_at, request, is_public)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8, ?9)",
        params![head.status, head.final_url, head.content_type, Json(&head.headers), body.len, body.sha256, head.fetched_at.micros(), request, head.is_public],
    )?;
    let response = db.last_insert_rowid();
    let [first, _] = chunk_ids(response);
    for (id, frame) in (first..).zip(body.chunks.frames()) {
        let frame = frame.context(|| "cannot read a body back from disk")?;
        db.run("INSERT INTO chunks VALUES (?, ?, ?)", params![id, CODEC, frame])?;
    }
    Ok(response)
}

pub fn delete(db: &Connection, response: ResponseId) -> Result<()> {
    db.run("DELETE FROM responses WHERE id = ?", [response])?;
    db.run("DELETE FROM chunks WHERE id BETWEEN ? AND ?", chunk_ids(response))?;
    Ok(())
}

pub fn document(db: &Connection, id: ResponseId) -> rusqlite::Result<Option<Document>> {
    db.first("SELECT * FROM responses WHERE id = ?", [id], |row| {
        let head = Head {
            status: row.get("status")?,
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
