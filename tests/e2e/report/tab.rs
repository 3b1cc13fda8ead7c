//! One tab of a real Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};

use crate::support::{Sandbox, Value, json, secs};

const FLAGS: &str = "--headless --remote-debugging-pipe --no-startup-window --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync";

pub struct Tab {
    browser: Child,
    pipe: BufReader<UnixStream>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Tab {
    /// Opens a file of the sandbox, and waits until it has loaded.
    pub fn open(job: &Sandbox, name: &str) -> Tab {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(secs(90))).unwrap();
        let browser = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4<&0 </dev/null"#, "sh"])
            .args(FLAGS.split_whitespace())
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", job.path("profile").display()))
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .envs([("HOME", job.home()), ("TMPDIR", job.home())])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut tab = Tab { browser, pipe: BufReader::new(ours), session: None, events: Vec::new() };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            tab.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        tab.session = Some(attached["sessionId"].clone());
        for domain in ["Log", "Network", "Runtime"] {
            tab.call(&format!("{domain}.enable"), json!({}));
        }
        tab.call("Page.navigate", json!({"url": format!("file://{}", job.path(name).display())}));
        forbear_testkit::wait_until("the page has loaded", || {
            tab.evaluate("location.protocol + document.readyState") == "file:complete"
        });
        tab
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert_eq!(answer["exceptionDetails"], Value::Null, "{expression}");
        answer["result"]["value"].clone()
    }

    /// The text of each element that a selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(found => found.textContent)");
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    /// Types over whatever the search field holds.
    pub fn search(&mut self, text: &str) {
        self.evaluate("search.focus(), search.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn press(&mut self, key: &str, code: u8) {
        let text = if key == "Enter" { "\r" } else { "" };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    /// One call is under way at a time, so the next message with an id answers it.
    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut command = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.pipe.get_mut().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.pipe.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium is not on the PATH, or has exited");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert_eq!(message["error"], Value::Null, "{method}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.browser), Signal::KILL);
        let _ = self.browser.wait();
    }
}
