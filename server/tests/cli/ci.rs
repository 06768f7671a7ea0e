//! The formats that CI systems read.

use serde_json::{Value, json};

use crate::folders::{BAD, BROKEN, GOOD, REPEAT};
use crate::{Ran, holdfast, holdfast_among, holdfast_on};

fn check(flags: &str) -> Ran {
    let files =
        [("a, <b>:\n.yaml", BAD), ("broken.yaml", BROKEN), ("good.yaml", GOOD), ("repeat.yaml", REPEAT)];
    holdfast_among(&files, &format!("check --offline -f . {flags}"))
}

#[test]
fn github_gets_one_command_for_each_finding() {
    let ran = check("-o github");
    let starts = [
        "::error file=broken.yaml,line=3,title=InvalidManifest::mapping values",
        r#"::error file=a%2C <b>%3A\n.yaml,line=4,title=InvalidImage::ImagePullJob default/bad: spec.image: "N%25x" is not"#,
        "::warning file=repeat.yaml,line=7,title=RepeatedKey::ConfigMap web: the key",
        "3 object(s): 1 refused, 1 admitted, 1 skipped; 1 error(s)",
    ];
    assert_eq!(ran.exits(2).stdout.lines().count(), starts.len(), "{ran:#?}");
    assert!(ran.stdout.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{ran:#?}");

    let piped = holdfast_on("check --offline -f - -o github", BAD);
    assert!(piped.exits(1).stdout.starts_with("::error title=InvalidImage::"), "{piped:#?}");
}

#[test]
fn sarif_has_each_finding_with_its_rule_and_place() {
    let log = check("-o sarif").exits(2).json();
    let (run, text) = (&log["runs"][0], |value: &Value| value.as_str().unwrap().to_owned());
    let results = run["results"].as_array().unwrap().iter().map(|result| {
        let place = &result["locations"][0]["physicalLocation"];
        json!([
            result["ruleId"],
            result["level"],
            place["artifactLocation"]["uri"],
            place["region"]["startLine"]
        ])
    });
    let expected = json!([
        ["InvalidManifest", "error", "broken.yaml", 3],
        ["InvalidImage", "error", "a%2C%20%3Cb%3E%3A%0A.yaml", 4],
        ["RepeatedKey", "warning", "repeat.yaml", 7],
    ]);
    assert_eq!(results.collect::<Value>(), expected);
    let rules: Vec<_> =
        run["tool"]["driver"]["rules"].as_array().unwrap().iter().map(|rule| text(&rule["id"])).collect();
    assert_eq!(rules, ["InvalidManifest", "RepeatedKey", "InvalidImage"]);
    // What code scanning requires besides.
    let texts = ["shortDescription", "fullDescription", "help"]
        .map(|it| format!("/runs/0/tool/driver/rules/0/{it}/text"));
    assert!(
        log["$schema"].is_string() && texts.iter().all(|it| log.pointer(it).is_some_and(Value::is_string))
    );

    assert_eq!(
        holdfast_on("check --offline -f - -o sarif", GOOD).exits(0).json()["runs"][0]["results"],
        json!([])
    );
}

#[test]
fn junit_fails_where_the_exit_code_does() {
    let unknown = |flags: &str| holdfast(&format!("check -f manifests.yaml -o junit {flags}"));
    for (ran, code, counts) in [
        (check("-o junit"), 2, r#"tests="4" failures="1" errors="1" skipped="0""#),
        (
            check("-o junit --strict --exclude broken.*"),
            1,
            r#"tests="3" failures="2" errors="0" skipped="0""#,
        ),
        (unknown(""), 2, r#"failures="0" errors="1" skipped="0""#),
        (unknown("--offline"), 0, r#"failures="0" errors="0" skipped="1""#),
    ] {
        assert!(ran.exits(code).stdout.contains(counts), "{ran:#?}");
    }
    let xml = check("-o junit").stdout;
    assert!(
        xml.contains(r#"<testcase classname="./a, &lt;b&gt;:\n.yaml" name="ImagePullJob default/bad">"#),
        "{xml}"
    );
    assert!(xml.contains("<system-out>./repeat.yaml:7: warning [RepeatedKey]"), "{xml}");
}
