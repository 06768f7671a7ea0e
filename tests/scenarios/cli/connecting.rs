//! The commands reach the cluster wherever kubectl does. Each case runs both.

use std::fs;

use holdfast_tests::{ForwardProxy, Scenario, Tool, Value, eventually, json, require};

use super::PROTECT;

/// The scenario's kubeconfig, with a protected pod to find.
fn kubeconfig(s: &Scenario) -> Value {
    s.run(&s.pod("db", &s.add_node("node", &[])).labelled(PROTECT, "true"));
    serde_json::from_slice(&fs::read(s.kubeconfig()).unwrap()).unwrap()
}

/// Go never sends a loopback address to the environment's proxy. Linux takes this one for loopback, and Go does not.
fn as_if_remote(s: &Scenario, config: &Value) -> Value {
    let mut config = config.clone();
    config["clusters"][0]["cluster"]["server"] = s.cluster().url().replace("127.0.0.1", "0.0.0.0").into();
    config["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1".into();
    config
}

/// Has kubectl and then Holdfast find the pod, and calls `check` after each.
#[track_caller]
fn both_find_the_pod(s: &Scenario, config: &Value, variables: &[(&str, &str)], check: impl Fn(&str)) {
    for (tool, words) in [(Tool::Kubectl, "get pods"), (Tool::Holdfast, "status")] {
        // Written for each, since kubectl stores a token that it has renewed.
        let file = s.cluster().sandbox().write(&s.name("kubeconfig"), config.to_string());
        let command =
            variables.iter().fold(s.command(tool), |command, (name, value)| command.env(name, value));
        command.env("KUBECONFIG", &file).words(words).run().succeeds().saying("db ");
        check(&format!("{words} with {variables:?}"));
    }
}

#[test]
fn the_environments_proxy_is_used_unless_no_proxy_covers_the_server() {
    let s = Scenario::shared();
    let (local, proxy) = (kubeconfig(&s), ForwardProxy::to(s.cluster()));
    let (remote, bare) = (as_if_remote(&s, &local), proxy.address.to_string());
    let (url, with_port) =
        (format!("http://{bare}"), s.cluster().url().replace("https://127.0.0.1", "0.0.0.0"));
    for (config, variables, is_proxied) in [
        (&remote, [("HTTPS_PROXY", &*url), ("NO_PROXY", "localhost,127.0.0.1")], true),
        (&remote, [("https_proxy", &bare), ("no_proxy", ",.corp.test, 10.0.0.0/8,")], true),
        (&remote, [("HTTPS_PROXY", &url), ("NO_PROXY", "0.0.0.0:1")], true),
        (&remote, [("HTTPS_PROXY", &url), ("NO_PROXY", "corp.test,0.0.0.0/8,")], false),
        (&remote, [("HTTPS_PROXY", &url), ("NO_PROXY", &with_port)], false),
        (&remote, [("HTTPS_PROXY", &url), ("NO_PROXY", "corp.test,*")], false),
        (&remote, [("HTTP_PROXY", &url), ("NO_PROXY", "")], false),
        (&local, [("HTTPS_PROXY", &url), ("NO_PROXY", "corp.test")], false),
    ] {
        both_find_the_pod(&s, config, &variables, |case| {
            assert_eq!(!proxy.take_requests().is_empty(), is_proxied, "{case}");
        });
    }
}

#[test]
fn a_kubeconfigs_proxy_url_is_used_whatever_the_environment_says() {
    let s = Scenario::shared();
    let (mut config, proxy) = (kubeconfig(&s), ForwardProxy::to(s.cluster()));
    let other = ForwardProxy::to(s.cluster());
    let variables = [("HTTPS_PROXY", &*format!("http://{}", other.address)), ("NO_PROXY", "*")];
    // The credentials are `me:p@ss`.
    for (start, request) in
        [("http://", "CONNECT"), ("http://me:p%40ss@", "Basic bWU6cEBzcw=="), ("socks5://", "SOCKS5")]
    {
        config["clusters"][0]["cluster"]["proxy-url"] = format!("{start}{}", proxy.address).into();
        both_find_the_pod(&s, &config, &variables, |case| {
            let seen = proxy.take_requests();
            assert!(!seen.is_empty() && seen.iter().all(|it| it.contains(request)), "{case}: {seen:?}");
        });
    }
    assert_eq!(other.take_requests(), [""; 0]);
}

#[test]
fn an_oidc_token_is_used_and_is_renewed_once_it_has_expired() {
    let s = Scenario::private().oidc().without_crds().without_holdfast().start();
    s.user("dev", json!([{"apiGroups": [""], "resources": ["pods", "configmaps", "namespaces", "nodes"], "verbs": ["list", "get"]}]));
    let (mut config, sandbox) = (kubeconfig(&s), s.cluster().sandbox());
    let login = |seconds| json!({"auth-provider": s.cluster().oidc().login(&s.name("dev"), seconds)});

    config["users"][0]["user"] = login(3600);
    let file = sandbox.write("oidc.kubeconfig", config.to_string());
    eventually("the API server has the provider's keys", || {
        let outcome = s.command(Tool::Kubectl).env("KUBECONFIG", &file).words("get pods").run();
        require(outcome.code == Some(0), outcome)
    });
    both_find_the_pod(&s, &config, &[], |_| {});

    let trust = [("SSL_CERT_FILE", &*sandbox.path("ca.crt"))];
    config["users"][0]["user"] = login(-3600);
    both_find_the_pod(&s, &config, &trust, |_| {});
    config["users"][0]["user"]["auth-provider"]["config"]["client-secret"] = "secret".into();
    both_find_the_pod(&s, &config, &trust, |_| {});
}
