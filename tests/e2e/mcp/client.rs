//! The least that an MCP client is: a JSON-RPC message a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::support::*;

/// What the server has in `TOKEN`.
pub const USERS_TOKEN: &str = "the-users-own-token";

pub struct Client {
    server: Child,
    messages: Receiver<String>,
    /// What came while another message was awaited.
    pub unread: Vec<Value>,
    calls: u64,
}

impl Client {
    pub fn start(user: &Sandbox, flags: &str) -> Client {
        let mut server = Command::new(env!("CARGO_BIN_EXE_forbear"))
            .arg("mcp")
            .args(flags.split_whitespace())
            .current_dir(user.path(""))
            .env_clear()
            .envs([("HOME", user.home().to_str().unwrap()), ("TOKEN", USERS_TOKEN)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, (sender, messages)) = (BufReader::new(server.stdout.take().unwrap()).lines(), channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut client = Client { server, messages, unread: Vec::new(), calls: 0 };
        let about = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about});
        client.send(json!({"id": 0, "method": "initialize", "params": hello}));
        client.result(0);
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Calls a tool without waiting, and returns the call's id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.calls += 1;
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": self.calls}});
        self.send(json!({"id": self.calls, "method": "tools/call", "params": params}));
        self.calls
    }

    pub fn wait_for(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&is_it) {
                return self.unread.remove(at);
            }
            let line = self.messages.recv_timeout(secs(60)).unwrap();
            self.unread.push(serde_json::from_str(&line).expect("standard output is for the protocol"));
        }
    }

    pub fn result(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id)["result"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        let mut result = self.result(id);
        assert!(result["structuredContent"].is_object(), "{result}");
        result["structuredContent"].take()
    }

    /// The words of a call that fails.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        let result = self.result(id);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Client {
    /// Closes standard input, at which the server ends.
    fn drop(&mut self) {
        let exit = self.server.wait().unwrap();
        assert!(exit.success() || std::thread::panicking(), "{exit}");
    }
}
