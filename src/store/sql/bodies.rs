//! Responses and their bodies.

use forbear_common::error::{Context, Result, bail};
use forbear_core::Time;

use super::db::{Db, Json, params};
use crate::model::body::{Body, CHUNK_BYTES, Chunks};
use crate::model::{RequestId, ResponseHead, ResponseId, StoredDocument};

const CODEC: &str = "zstd";
/// A chunk's id is its response's, followed by this many bits of position.
const POSITION_BITS: u32 = 24;

fn chunk_ids(response: ResponseId) -> [i64; 2] {
    [response << POSITION_BITS, ((response + 1) << POSITION_BITS) - 1]
}

pub fn insert(db: &dyn Db, request: RequestId, head: &ResponseHead, body: &Body) -> Result<ResponseId> {
    let ResponseHead {
        status,
        url,
        final_url,
        mode,
        title,
        cached_at,
        content_type,
        headers,
        fetched_at,
        is_public,
    } = head;
    let sql = "INSERT INTO responses (fetched_at, checked_at, request, status, url, final_url, mode, title,
            cached_at, content_type, headers, is_public, bytes, sha256)
        VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let values = params![
        fetched_at.micros(),
        request,
        status,
        url,
        final_url,
        Json(mode),
        title,
        cached_at.map(Time::micros),
        content_type,
        Json(headers),
        is_public,
        body.len,
        body.sha256
    ];
    let response = db.insert(sql, "id", values)?;

    let [first, _] = chunk_ids(response);
    for (id, frame) in (first..).zip(body.chunks.frames()) {
        let frame = frame.context(|| "cannot read a body back from disk")?;
        db.run("INSERT INTO chunks VALUES (?, ?, ?)", params![id, CODEC, frame])?;
    }
    if let Some(png) = &body.screenshot {
        db.run("INSERT INTO pictures VALUES (?, ?)", params![response, png])?;
    }
    Ok(response)
}

pub fn delete(db: &dyn Db, response: ResponseId) -> Result<()> {
    db.run("DELETE FROM responses WHERE id = ?", [response])?;
    db.run("DELETE FROM pictures WHERE response = ?", [response])?;
    db.run("DELETE FROM chunks WHERE id BETWEEN ? AND ?", chunk_ids(response))?;
    Ok(())
}

pub fn document(db: &dyn Db, id: ResponseId) -> Result<Option<StoredDocument>> {
    db.first("SELECT * FROM responses WHERE id = ?", [id], |row| {
        let head = ResponseHead {
            status: row.get("status")?,
            url: row.get("url")?,
            mode: row.json("mode")?,
            title: row.get("title")?,
            cached_at: row.get::<Option<_>>("cached_at")?.map(Time::from_micros),
            final_url: row.get("final_url")?,
            content_type: row.get("content_type")?,
            headers: row.json("headers")?,
            fetched_at: row.time("fetched_at")?,
            is_public: row.get("is_public")?,
        };
        Ok(StoredDocument {
            id,
            head,
            bytes: row.get("bytes")?,
            sha256: row.get("sha256")?,
            checked_at: row.time("checked_at")?,
        })
    })
}

pub fn read(db: &dyn Db, response: ResponseId, most: u64, mut chunks: Chunks) -> Result<Chunks> {
    if !db.exists("SELECT 1 FROM responses WHERE id = ?", [response])? {
        bail!("a document was replaced while it was being read; try again");
    }
    let [first, _] = chunk_ids(response);
    // One at a time, since a driver may hold a whole result in memory.
    for (id, _) in (first..).zip(0..most.div_ceil(CHUNK_BYTES as u64)) {
        let chunk =
            db.first("SELECT codec, data FROM chunks WHERE id = ?", [id], |row| row.pair::<String, _>())?;
        let Some((codec, frame)) = chunk else { break };
        if codec != CODEC {
            bail!("a stored body is compressed in a way that this forbear does not know");
        }
        chunks.push(frame).context(|| "cannot write a body to disk")?;
    }
    Ok(chunks)
}

pub fn picture(db: &dyn Db, response: ResponseId) -> Result<Option<Vec<u8>>> {
    db.first("SELECT png FROM pictures WHERE response = ?", [response], |row| row.get(0))
}
