//! The DevTools protocol over a pipe: JSON messages, each ended by a zero byte.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use forbear_content::replace_lone_surrogates;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::RenderFailure;

/// A longer message ends the connection.
pub const MAX_MESSAGE: u64 = 512 << 20;

pub type Answer = Result<Value, RenderFailure>;
pub type Events = mpsc::UnboundedReceiver<Message>;

/// An answer if it has an id, and otherwise an event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub session_id: String,
    pub method: String,
    pub params: Value,
    id: Option<u64>,
    result: Value,
    error: Option<Value>,
}

#[derive(Clone)]
pub struct Connection(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// `None` once the connection is closed.
    outbox: Option<mpsc::UnboundedSender<Vec<u8>>>,
    last_id: u64,
    callers: HashMap<u64, oneshot::Sender<Answer>>,
    listeners: HashMap<String, mpsc::UnboundedSender<Message>>,
}

impl Connection {
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Connection {
        let (outbox, queued) = mpsc::unbounded_channel();
        let connection = Connection(Arc::new(Mutex::new(State { outbox: Some(outbox), ..State::default() })));
        tokio::spawn(write_all(queued, writer));
        tokio::spawn(connection.clone().read_all(reader));
        connection
    }

    pub fn browser(&self) -> Session {
        self.session("")
    }

    pub fn session(&self, id: &str) -> Session {
        Session { connection: self.clone(), id: id.to_owned() }
    }

    /// Fails every call, and ends every stream of events.
    pub fn close(&self) {
        *self.state() = State::default();
    }

    pub fn is_closed(&self) -> bool {
        self.state().outbox.is_none()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_all(self, reader: impl AsyncRead + Unpin) {
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        loop {
            let mut bytes = Vec::new();
            let read = (&mut reader).take(MAX_MESSAGE).read_until(0, &mut bytes).await;
            if read.is_err() || bytes.pop() != Some(0) {
                return self.close();
            }
            // A page chooses the text of its dialogs, and one that is never dismissed hangs the tab.
            if let Ok(message) =
                serde_json::from_str(&replace_lone_surrogates(&String::from_utf8_lossy(&bytes)))
            {
                self.state().deliver(message);
            }
        }
    }
}

async fn write_all(mut queued: mpsc::UnboundedReceiver<Vec<u8>>, mut writer: impl AsyncWrite + Unpin) {
    while let Some(bytes) = queued.recv().await
        && writer.write_all(&bytes).await.is_ok()
    {}
}

impl State {
    fn deliver(&mut self, message: Message) {
        if let Some(id) = message.id {
            if let Some(caller) = self.callers.remove(&id) {
                let refusal =
                    |error: Value| RenderFailure::broken(format!("the browser said {}", error["message"]));
                let _ = caller.send(message.error.map(refusal).map_or(Ok(message.result), Err));
            }
            return;
        }
        let child = text(&message.params["sessionId"]);
        if message.method == "Target.detachedFromTarget" {
            self.listeners.remove(child);
        } else if let Some(listener) = self.listeners.get(&message.session_id).cloned() {
            if message.method == "Target.attachedToTarget" {
                self.listeners.insert(child.to_owned(), listener.clone());
            }
            let _ = listener.send(message);
        }
    }
}

/// The browser itself, or one tab, frame or worker.
#[derive(Clone)]
pub struct Session {
    pub connection: Connection,
    pub id: String,
}

impl Session {
    /// Sends a command at once. A busy page may never answer, so the caller bounds the wait.
    pub fn call(&self, method: &str, params: Value) -> impl Future<Output = Answer> + use<> {
        let (caller, answer) = oneshot::channel();
        self.post(method, params, Some(caller));
        async { answer.await.unwrap_or_else(|_| Err(RenderFailure::broken("the browser crashed"))) }
    }

    /// Sends a command whose answer does not matter.
    pub fn tell(&self, method: &str, params: Value) {
        self.post(method, params, None);
    }

    /// The events of this session and of those that attach beneath it.
    pub fn listen(&self) -> Events {
        let (listener, events) = mpsc::unbounded_channel();
        let mut state = self.connection.state();
        state.listeners.retain(|_, listener| !listener.is_closed());
        state.callers.retain(|_, caller| !caller.is_closed());
        if state.outbox.is_some() {
            state.listeners.insert(self.id.clone(), listener);
        }
        events
    }

    fn post(&self, method: &str, params: Value, caller: Option<oneshot::Sender<Answer>>) {
        let mut state = self.connection.state();
        let Some(outbox) = state.outbox.clone() else { return };
        state.last_id += 1;
        let id = state.last_id;
        state.callers.extend(caller.map(|caller| (id, caller)));
        drop(state);

        let mut command = json!({ "id": id, "method": method });
        command["params"] = params;
        if !self.id.is_empty() {
            command["sessionId"] = self.id.as_str().into();
        }
        let mut bytes = command.to_string().into_bytes();
        bytes.push(0);
        let _ = outbox.send(bytes);
    }
}

/// A string field of a message, or nothing if it is absent.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_event_with_half_a_character_is_delivered() {
        let pipe = concat!(r#"{"method": "Dialog", "params": {"message": "\ud83d"}}"#, "\0");
        let mut events = Connection::new(pipe.as_bytes(), tokio::io::sink()).browser().listen();
        assert_eq!(events.recv().await.unwrap().params["message"], "\u{fffd}");
    }
}
