//! `klamm serve` as an operator meets it.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

const ANY_PORT: &str = "127.0.0.1:0";

fn serve(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.env_clear().arg("serve").args(args);
    for flag in ["--listen", "--http"] {
        if !args.contains(&flag) {
            command.args([flag, ANY_PORT]);
        }
    }
    command
}

/// Ends the process even if the test fails.
struct Serving(Child);

impl Serving {
    /// Returns it with its first line, which comes once it serves.
    fn start(args: &[&str]) -> (Self, String) {
        let mut serving = Self(serve(args).stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        let stdout = serving.0.stdout.as_mut().unwrap();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        (serving, line)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_says_where_it_listens_and_stops_cleanly() {
    let (mut serving, line) = Serving::start(&["--ephemeral", "--log-format", "json"]);
    let line: serde_json::Value = serde_json::from_str(&line).unwrap();
    std::net::TcpStream::connect(line["kafka"].as_str().unwrap()).unwrap();
    let data_dir = std::path::Path::new(line["data"].as_str().unwrap());
    assert!(data_dir.join("format").exists());

    kill_process(Pid::from_child(&serving.0), Signal::TERM).unwrap();
    assert!(serving.0.wait().unwrap().success());
    assert!(!data_dir.exists());
}

#[test]
fn a_failure_to_start_is_one_line_that_names_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name| dir.path().join(name).to_str().unwrap().to_owned();
    let (used, under_a_file) = (path("used"), path("file/data"));
    std::fs::write(path("file"), "").unwrap();
    let _holder = Serving::start(&["--data-dir", &used]);
    let socket = TcpListener::bind(ANY_PORT).unwrap();
    let taken = socket.local_addr().unwrap().to_string();

    for (args, want) in [
        (&["--data-dir", &used][..], [&used[..], "another process"]),
        (
            &["--data-dir", &under_a_file],
            [&under_a_file, "Not a directory"],
        ),
        (
            &["--ephemeral", "--listen", &taken],
            [&taken, "already in use"],
        ),
        (
            &["--ephemeral", "--http", &taken],
            ["--http", "already in use"],
        ),
        (
            &["--ephemeral", "--set", "num.partitions=0"],
            ["num.partitions", "--set"],
        ),
    ] {
        let output = serve(args).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{args:?}");
        assert_eq!(said.lines().count(), 1, "{said}");
        assert!(want.iter().all(|part| said.contains(part)), "{said}");
    }
}
