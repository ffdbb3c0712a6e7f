//! A settings file: it loads or is refused in one line, the way it was saved changes nothing, and
//! what a client may set as an override can then be resolved.

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use klamm::config::{Defaults, Overrides, Scope, ServeArgs, Settings};
use tempfile::NamedTempFile;

use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 8 << 20,
};

const NO_VARIABLES: [(&str, &str); 0] = [];
static NO_OVERRIDES: Overrides = Overrides::new();

fn load(text: &[u8]) -> Result<Settings, String> {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    FILE.as_file().write_all_at(text, 0).unwrap();
    FILE.as_file().set_len(text.len() as u64).unwrap();
    let args = ServeArgs {
        config: vec![FILE.path().into()],
        ..ServeArgs::default()
    };
    Settings::load(&args, NO_VARIABLES).map_err(|error| error.to_string())
}

fn defaults(settings: &Settings) -> Defaults<'_> {
    Defaults {
        broker: &NO_OVERRIDES,
        cluster: &NO_OVERRIDES,
        settings,
    }
}

fn run(Input(bytes): Input<'_>) {
    let loaded = load(bytes);
    match &loaded {
        Ok(settings) => {
            assert!(!settings.listeners.is_empty());
            defaults(settings).describe_broker();
            defaults(settings).topic_config(&NO_OVERRIDES);
        }
        Err(message) => assert!(!message.contains(['\n', '\r']), "{message:?}"),
    }
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    if !text.contains(['\r', '\u{feff}']) {
        let from_windows = format!("\u{feff}{}", text.replace('\n', " \t\r\n"));
        assert_eq!(load(from_windows.as_bytes()), loaded);
    }
    check_overrides(text);
}

fn check_overrides(text: &str) {
    static SETTINGS: LazyLock<Settings> =
        LazyLock::new(|| Settings::from_pairs(NO_VARIABLES).unwrap());
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let given: Overrides = pairs
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let plain = defaults(&SETTINGS);
    for scope in [Scope::Topic, Scope::Cluster] {
        if let Ok(stored) = plain.validate(scope, &given) {
            assert_eq!(plain.validate(scope, &stored).as_ref(), Ok(&stored));
            match scope {
                Scope::Topic => plain.topic_config(&stored),
                _ => Defaults {
                    cluster: &stored,
                    ..plain
                }
                .topic_config(&NO_OVERRIDES),
            };
        }
    }
}

/// The shipped file with every line switched on, and each setting by itself.
fn seeds() -> Vec<Vec<u8>> {
    let settings = Settings::from_pairs(NO_VARIABLES).unwrap();
    let mut entries = defaults(&settings).describe_broker();
    entries.extend(defaults(&settings).describe_topic(&NO_OVERRIDES));
    let lines = entries.into_iter().map(|entry| {
        let value = entry.value.unwrap_or_else(|| "1".into());
        format!("{}={value}\n", entry.name)
    });
    let shipped = include_str!("../../config/server.properties");
    let switched_on = shipped.lines().map(|line| line.trim_start_matches('#'));
    let switched_on = switched_on.filter(|line| line.contains('=') && !line.contains(' '));
    let kafka = "process.roles=broker,controller\ncontroller.listener.names=C\n\
                 controller.quorum.voters=1@localhost:9093\nlisteners=A://[::1]:1,\\\n C://:2\n\
                 listener.security.protocol.map=A:PLAINTEXT,C:PLAINTEXT\nbroker.rack=\\u00e9\n";
    let whole = [switched_on.collect::<Vec<_>>().join("\n"), kafka.into()];
    let lines = lines.chain(whole).chain([shipped.into()]);
    lines.map(String::into_bytes).collect()
}
