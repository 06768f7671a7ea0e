//! The administrator's config turns hooks on and off.

use super::*;

#[test]
fn the_readmes_first_example_has_its_hook_on_a_default_install() {
    let s = Scenario::shared();
    let example =
        include_str!("../../../README.md").split("```yaml").nth(1).and_then(|it| it.split("```").next());
    let example: Value = serde_saphyr::from_str(example.unwrap()).unwrap();
    let mut web = on_free_port(&s, s.workload(DEPLOYMENT, "web").with(example));
    web.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] = "admin".into();
    s.dry_run().try_create(&web).admitted().without_warnings();
    let pod = start_replicas(&s, &web, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 200);

    set_image(&s, &web, NEXT_IMAGE);

    s.wait_until_gone(&pod);
    assert_eq!(endpoint.calls(), ["/drain rollout"]);
}

#[test]
fn a_hook_that_the_config_cuts_is_reported_and_one_that_its_author_ends_is_not() {
    let s = Scenario::private().replicas(1).start();
    let changes = [
        (json!({"mode": "warn"}), "the mode of preDelete was changed to warn"),
        (
            json!({"preDelete": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}),
            "preDelete.namespaceSelector",
        ),
    ];
    for (config, cause) in changes {
        let (s, author) = (s.sibling(), s.sibling());
        let [ring, own] = [&s, &author].map(|s| {
            let ring = manual(s, STATEFUL_SET, json!({}));
            let member = start_replicas(s, &ring, 1).remove(0);
            scale(s, &ring, 0);
            (ring, wait_for_state(s, &member, PREPARING))
        });
        author.label(&own.0, OPT_IN, "disabled");
        author.wait_until_gone(&own.1);

        s.holdfast().reconfigure(json!({"config": config}));

        let event = s.wait_for_event(&ring.0, "HookSkipped");
        let message = event.text("/message");
        assert!(message.contains("ring-0 was cut short") && message.contains(cause), "{message}");
        s.wait_until_gone(&ring.1);
        assert!(author.events_for(&own.0, "HookSkipped").is_empty());
        s.holdfast().reconfigure(json!({"config": null}));
    }
}

#[test]
fn a_drained_pod_with_no_cancel_is_still_replaced() {
    let s = Scenario::private().replicas(1).start();
    let set = draining(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    let endpoint = Endpoint::answering(&pod, 503);
    ask(&s, &pod);
    endpoint.wait_for_more_requests(1);

    s.holdfast().reconfigure(json!({"config": {"mode": "warn"}}));
    s.wait_for_event(&pod, "PodCannotStay");
    endpoint.answer(200);

    s.wait_until_gone(&pod);
    s.wait_for_pods(&set, 1);
}

#[test]
fn a_surplus_pod_that_waited_for_its_turn_is_reported_too() {
    let s = Scenario::private().replicas(1).start();
    let web = manual(&s, DEPLOYMENT, json!({"maxConcurrent": 1}));
    let pods = start_replicas(&s, &web, 2);
    scale(&s, &web, 0);
    eventually("one hook runs, and the other pod waits", || {
        let pods = Vec::from_iter(pods.iter().map(|pod| s.get(pod)));
        let is_held = |pod: &Object| pod.label(STATE).is_some();
        let is_running = |pod: &Object| pod.label(STATE) == Some(PREPARING);
        require(pods.iter().all(is_held) && pods.iter().any(is_running), format_args!("{pods:#?}"))
    });

    s.holdfast().reconfigure(json!({"config": {"mode": "warn"}}));

    eventually("both pods are reported", || {
        let events = s.events_for(&web, "HookSkipped");
        let says = |words| events.iter().any(|event| event.text("/message").contains(words));
        require(says("was cut short") && says("was not run"), format_args!("{events:#?}"))
    });
}

/// A mode that is given only by `--set` is lost at the next upgrade from the values file.
#[test]
fn the_docs_keep_the_mode_in_the_values_file() {
    for page in [include_str!("../../../docs/production.md"), include_str!("../../../docs/install.md")] {
        let commands = page.replace("\\\n", "");
        let upgrades = Vec::from_iter(commands.lines().filter(|line| line.starts_with("helm upgrade")));
        assert!(!upgrades.is_empty());
        for command in upgrades {
            assert!(command.contains("--values my-values.yaml") && !command.contains("config."), "{command}");
        }
    }
}
