//! The chart's `values.schema.json` and `files/default-config.json`, and `docs/values.md`, follow from `values.yaml`
//! and the config's Rust types. `UPDATE_GENERATED=1` rewrites them, and adds a new rule's section to `values.yaml`.

#![cfg(test)]

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use holdfast_core::config::Config;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

const VALUES: &str = "charts/holdfast/values.yaml";
/// The sections of the first release. After `helm upgrade --reuse-values`, the values have no others.
const REQUIRED_SECTIONS: [&str; 8] =
    ["exclude", "exempt", "nodeLabels", "orphans", "preDelete", "prepull", "protect", "workflows"];

/// Values in a section that a release had. `helm upgrade --reuse-values` leaves them out.
const NEWER_VALUES: [&str; 2] = ["cleanup.force", "cleanup.wait"];

/// Keys in those sections that the first release lacks. The templates know their defaults.
const NEWER_KEYS: [&str; 5] = ["autoscalerTimeout", "drainSkips", "kinds", "stepEvents", "tellAutoscalers"];

/// The text of `values.yaml`, which has to have every section of the config.
static VALUES_TEXT: LazyLock<String> = LazyLock::new(|| {
    let mut text = read(VALUES);
    let written: Value = serde_saphyr::from_str(&text).unwrap();
    let all = json!(Config::default());
    for (key, section) in all.as_object().unwrap().iter().filter(|(key, _)| written["config"][key].is_null())
    {
        let yaml = serde_saphyr::to_string(&json!({key: section})).unwrap();
        let indented = yaml.lines().fold(String::new(), |all, line| all + "  " + line + "\n");
        text.insert_str(text.find("\ntls:").unwrap(), &indented);
    }
    assert_generated(VALUES, &text);
    text
});

const PREAMBLE: &str = "# Chart values

<!-- Generated from charts/holdfast/values.yaml and server/core/src/config. The former says how. -->

A value that is unknown, of the wrong type or one that Holdfast would refuse fails `helm install` and `helm upgrade`
with its path, before anything is changed. Helm merges your maps into the defaults and replaces lists. `null` removes an
optional key, such as `podSecurityContext.runAsUser`, but not a rule's section of `config` or the profile `default`.

## Modes

Each rule has a `mode`, which says what Holdfast does when the rule finds something.

| Mode | Logs it, counts it and notes it in the audit log | Warns the caller, or records an Event | Refuses, holds, patches or deletes | While Holdfast is down |
|---|---|---|---|---|
| `disabled` (or `off`) | | | | Nothing is sent to it |
| `audit` | yes | | | Requests pass |
| `warn` | yes | yes | | Requests pass |
| `enforce` | yes | yes | yes | The entry's `failurePolicy` decides |

The top-level `config.mode` caps them all: a rule runs in the lower of the two. To try Holdfast out, install it with
`config.mode: warn` in your values file. Under `warn` and `audit`, a finding says what would have happened:

```
Warning: [PodProtected] would be refused: pod shop/db-0 is protected. To override: ...
```

The log line of such a request has `would_be_refused`, and `holdfast_findings_total` counts it under its `mode`.
";

#[test]
fn the_charts_config_is_the_default_config() {
    let config = Config::parse(defaults()["config"].to_string().as_bytes()).unwrap();
    assert_eq!(config, Config::default());
    let mut file = defaults()["config"].take();
    file.sort_all_objects();
    assert_generated("charts/holdfast/files/default-config.json", &format!("{file:#}\n"));
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart: Value = serde_saphyr::from_str(&read("charts/holdfast/Chart.yaml")).unwrap();
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_schema_is_up_to_date() {
    let mut schema = section();
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    // Helm passes `global` to a subchart, and `enabled` is the usual condition for one.
    schema["properties"] = json!({"global": {"type": "object"}, "enabled": {"type": "boolean"}});
    for setting in settings() {
        let (key, sections) = setting.path.split_last().unwrap();
        let parent = sections.iter().fold(&mut schema, |parent, key| {
            if parent["properties"].get(key).is_none() {
                add(parent, key, section(), true);
            }
            &mut parent["properties"][key]
        });
        let is_newer = NEWER_VALUES.contains(&&*setting.path.join("."));
        // Helm drops a key that is set to null, and the templates can do without only maps and lists.
        let is_scalar = !(setting.default.is_object() || setting.default.is_array());
        let required = key == "config" || (is_scalar && !is_newer);
        add(parent, key, setting.schema, required);
    }
    schema.sort_all_objects();
    assert_generated("charts/holdfast/values.schema.json", &format!("{schema:#}\n"));
}

#[test]
fn the_reference_is_up_to_date() {
    let (config, chart): (Vec<_>, Vec<_>) = settings().into_iter().partition(|s| s.path == ["config"]);
    let head = "| Value | Default | Meaning |\n|---|---|---|\n";
    let chart: String = chart.iter().map(|s| row(&s.path.join("."), &s.default, &s.schema)).collect();
    let Setting { schema, default, .. } = &config[0];
    let about = schema["description"].as_str().unwrap();
    let config = rows("config", default, schema);
    let page = format!("{PREAMBLE}\n## Deployment\n\n{head}{chart}\n## Config\n\n{about}\n\n{head}{config}");
    assert_generated("docs/values.md", &page);
}

/// A key of `values.yaml` with a comment above it. Keys with none are sections, or part of a setting's default.
struct Setting {
    path: Vec<String>,
    default: Value,
    schema: Value,
}

fn settings() -> Vec<Setting> {
    let (text, defaults) = (&*VALUES_TEXT, defaults());
    let (mut settings, mut path, mut comment) = (Vec::<Setting>::new(), Vec::new(), Vec::new());
    for line in text.lines() {
        let content = line.trim_start();
        if let Some(text) = content.strip_prefix('#') {
            comment.push(text.trim());
            continue;
        }
        let comment = std::mem::take(&mut comment);
        let Some((key, _)) = content.split_once(':') else { continue };
        path.truncate((line.len() - content.len()) / 2);
        path.push(key.to_owned());
        if settings.last().is_some_and(|setting| path.starts_with(&setting.path)) {
            continue;
        }
        let default = path.iter().fold(&defaults, |value, key| &value[key]).clone();
        if comment.is_empty() {
            assert!(content.ends_with(':'), "{} needs a comment in {VALUES}", path.join("."));
            continue;
        }
        let mut schema =
            if path == ["config"] { config_schema() } else { json!({"type": type_of(&default)}) };
        let (added, words): (Vec<_>, Vec<_>) =
            comment.into_iter().partition(|line| line.starts_with("@schema"));
        schema["description"] = json!(words.join(" "));
        for line in added {
            json_patch::merge(&mut schema, &serde_json::from_str(&line["@schema".len()..]).unwrap());
        }
        settings.push(Setting { path: path.clone(), default, schema });
    }
    settings
}

fn config_schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<Config>().to_value();
    schema.sort_all_objects();
    // The binary would use the default for a key that is set to null, while the templates would see nothing.
    let require_scalars_and_lists = |schema: &mut Value| {
        let fields = schema["properties"].as_object().unwrap().iter();
        let needed = fields.filter(|(key, field)| {
            !(field["default"].is_null()
                || field["default"].is_object()
                || NEWER_KEYS.contains(&key.as_str()))
        });
        schema["required"] = needed.map(|(key, _)| key.as_str()).collect();
    };
    let fields = schema["properties"].as_object_mut().unwrap().values_mut();
    fields.filter(|field| field["properties"].is_object()).for_each(require_scalars_and_lists);
    schema["required"] = json!(REQUIRED_SECTIONS);
    schema
}

fn section() -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": {}, "required": []})
}

fn add(section: &mut Value, key: &str, mut schema: Value, required: bool) {
    if required {
        section["required"].as_array_mut().unwrap().push(key.into());
    } else {
        schema["type"] = json!([schema["type"], "null"]);
    }
    section["properties"][key] = schema;
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// A row for each field under a part of the config. A label selector counts as one field.
fn rows(path: &str, default: &Value, schema: &Value) -> String {
    let entry = &schema["additionalProperties"];
    let fields = schema["properties"].as_object().filter(|fields| !fields.contains_key("matchLabels"));
    if let Some(fields) = fields {
        // An optional group of fields has a meaning of its own.
        let own = if schema["type"].is_array() { row(path, default, schema) } else { String::new() };
        let field_rows = fields.iter().map(|(key, field)| {
            rows(&format!("{path}.{key}"), default.get(key).unwrap_or(&field["default"]), field)
        });
        own + &field_rows.collect::<String>()
    } else if entry.get("properties").is_some() {
        row(path, default, schema) + &rows(&format!("{path}.NAME"), &Value::Null, entry)
    } else {
        row(path, default, schema)
    }
}

fn row(path: &str, default: &Value, schema: &Value) -> String {
    let mut default = default.clone();
    default.sort_all_objects();
    let default = match default {
        Value::Null => String::new(),
        Value::String(text) if !text.is_empty() => format!("`{text}`"),
        Value::Array(items) if items.first().is_some_and(Value::is_string) => {
            let items: Vec<_> =
                items.iter().filter_map(Value::as_str).map(|item| format!("`{item}`")).collect();
            items.join(", ")
        }
        long if long.to_string().len() > 80 => "see `values.yaml`".into(),
        other => format!("`{other}`"),
    };
    let mut meaning = schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    assert!(!meaning.is_empty(), "{path} has no description");
    // The config's own descriptions name their choices.
    if let Some(choices) = schema["enum"].as_array().filter(|_| !path.starts_with("config.")) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect();
        meaning = format!("{meaning} One of {}.", choices.join(", "));
    }
    format!("| `{path}` | {default} | {meaning} |\n")
}

fn defaults() -> Value {
    serde_saphyr::from_str(&VALUES_TEXT).unwrap()
}

fn locate(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(locate(file)).unwrap()
}

fn assert_generated(file: &str, expected: &str) {
    if env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(locate(file), expected).unwrap();
    }
    let found = read(file);
    let diff = similar::TextDiff::from_lines(found.as_str(), expected).unified_diff().to_string();
    assert!(diff.is_empty(), "{file} is out of date; run this test with UPDATE_GENERATED=1\n{diff}");
}
