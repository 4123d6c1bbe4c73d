//! Keeps the tables in docs/settings.md equal to the ones that the broker runs on.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use super::layers::{Layers, Values};
use super::overrides::NOTHING;
use super::setting::Setting;
use super::table;
use super::value::ValueType;

const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib config::manual -->\n";

#[test]
fn the_manual_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/settings.md");
    let manual = fs::read_to_string(&path).unwrap();
    let (prose, written) = manual.split_once(MARK).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [prose, MARK, &tables()].concat()).unwrap();
    } else {
        assert!(written == tables(), "docs/settings.md is stale. {MARK}");
    }
}

fn tables() -> String {
    let mut text = String::from("\n## Broker settings\n");
    for (heading, settings) in table::BROKER {
        write!(text, "\n### {heading}\n\n| Name | Default | Values | Meaning |\n|---|---|---|---|\n")
            .unwrap();
        for setting in settings.iter().copied().flatten() {
            let live = if setting.dynamic { " Can be changed at run time." } else { "" };
            writeln!(text, "{}{live} |", row(setting, setting.default)).unwrap();
        }
    }
    text.push_str("\n## Topic settings\n\n| Name | Default | Values | Meaning |\n|---|---|---|---|\n");
    for &setting in table::TOPIC {
        let default = Layers::fixed(&NOTHING).under_topic(&NOTHING).value(setting).canonical();
        writeln!(text, "{} |", row(setting, default.as_deref())).unwrap();
    }
    text.push_str("\n## Group settings\n\n| Name | Default | Values | Meaning |\n|---|---|---|---|\n");
    for setting in table::GROUP {
        writeln!(text, "{} |", row(setting, setting.synonyms.first().map(|synonym| synonym.name))).unwrap();
    }
    text
}

fn row(setting: &Setting, default: Option<&str>) -> String {
    let default = match default {
        None => "unset".into(),
        Some("") => "empty".into(),
        Some("9223372036854775807" | "1.7976931348623157E308") => "no limit".into(),
        Some(list) if list.len() > 40 => "each protocol's own name".into(),
        Some(value) => format!("`{value}`"),
    };
    let values = match setting.kind {
        ValueType::Short(min, max) => format!("{min} to {max}"),
        ValueType::Int(min, i32::MAX) => format!("{min} or more"),
        ValueType::Int(min, max) => format!("{min} to {max}"),
        ValueType::Long(i64::MIN, _) => "-1 or more".into(),
        ValueType::Long(min, i64::MAX) => format!("{min} or more"),
        ValueType::List => "a list".into(),
        ValueType::ListOf(choices) => format!("a list of {}", choices.join(", ")),
        kind => kind.to_string(),
    };
    format!("| `{}` | {default} | {values} | {}", setting.name, setting.doc)
}
