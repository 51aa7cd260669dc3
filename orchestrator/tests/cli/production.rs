//! A site in production: HTTPS, its app's metrics, and what tells of an outage.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::monitoring::series;
use crate::support::{Stack, docker, eventually, http};

/// The app needs no store, which spares the tests its start.
const APP: &str = "services:
  replica:
    command: [socat, 'TCP-LISTEN:8000,fork,reuseaddr', 'EXEC:bash /app.bash']
    volumes: ['./app.bash:/app.bash:ro']
    depends_on: !reset {}
";
/// A client with an address of its own, that can read the local authority's certificate.
const VISITOR: &str = "  visitor:
    image: devral-https:0.2.0
    command: [sleep, infinity]
    healthcheck: {disable: true}
    volumes: ['https:/var/lib/devral:ro']
";
const ROOT: &str = "/var/lib/devral/caddy/pki/authorities/local/root.crt";

/// A folder from `devral init`, with `services` laid over it and `variables` added to its .env.
fn own_site(services: &str, variables: &[&str]) -> Stack {
    let stack = Stack::empty();
    let init = ["init", "--image=devral-toolbox:0.2.0", "--port=8000"];
    stack.run(&init).ok();
    stack.write("app.bash", include_str!("../site/app.bash"));
    stack.write("compose.override.yaml", services);
    stack.write(".env", &(stack.read(".env") + &variables.join("\n")));
    stack
}

/// A connection from the visitor, which fails unless the certificate is good for localhost.
struct Tls(Child, BufReader<ChildStdout>);

impl Tls {
    /// Sends `head`, in which `|` ends a line.
    fn open(stack: &Stack, head: &str) -> Self {
        let client = format!(
            "timeout 60 openssl s_client -quiet -connect https:8443 -servername localhost \
             -verify_quiet -verify_return_error -verify_hostname localhost -CAfile {ROOT}"
        );
        let mut exec = devral_testkit::docker(&["exec", "-i", &stack.container("visitor")]);
        exec.args(client.split(' '));
        let exec = exec.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = exec.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut tls = Self(child, answers);
        tls.send(head);
        tls
    }

    fn send(&mut self, text: &str) {
        let (input, text) = (self.0.stdin.as_mut().unwrap(), text.replace('|', "\r\n"));
        input.write_all(text.as_bytes()).unwrap();
    }

    /// The lines up to the first that starts with `last`.
    fn through(&mut self, last: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for line in (&mut self.1).lines() {
            lines.push(line.unwrap());
            if lines.last().unwrap().starts_with(last) {
                return lines;
            }
        }
        panic!("no {last:?} in {lines:?}");
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        let _ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn header<'a>(lines: &'a [String], name: &str) -> Option<&'a str> {
    let mut fields = lines.iter().filter_map(|line| line.split_once(": "));
    fields.find_map(|(own, value)| (own == name).then_some(value))
}

#[test]
#[ignore = "needs Docker"]
fn https_passes_streams_and_the_true_client_and_keeps_its_certificates() {
    let variables = [
        "COMPOSE_FILE=compose.yaml:devral/compose/https.yaml:compose.override.yaml",
        "DEVRAL_DOMAIN=localhost",
        "DEVRAL_PUBLIC_ADDRESS=127.0.0.1",
        "DEVRAL_HTTPS_PORT=0",
        "DEVRAL_ACCESS_LOG=true",
        "DEVRAL_AFFINITY=true",
        "DEVRAL_AFFINITY_KEY=0123456789abcdef",
    ];
    let stack = own_site(&[APP, VISITOR].concat(), &variables).up(&["https", "visitor"]);
    let visitor = stack.container("visitor");
    let address = docker(&["exec", &visitor, "hostname", "-i"]).ok().stdout;
    let address = address.trim();
    let get = |lines: &str| {
        let head = format!("GET /who HTTP/1.1|Host: localhost|{lines}|");
        Tls::open(&stack, &head).through("served-by")
    };

    let claims = "Forwarded X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto X-Forwarded-Port \
                  X_Forwarded_For X-Forwarded_For X-Real-IP X_Real_IP X-Real_IP X_Real-IP";
    let forged: String = (claims.split(' ').map(|name| format!("{name}: forged|"))).collect();
    let seen = get(&format!(
        "{forged}Connection: X-Forwarded-Proto, X-Real-IP|"
    ));
    assert!(!seen.concat().contains("forged"), "{seen:?}");
    let hops = header(&seen, "x-forwarded-for").unwrap();
    assert_eq!(hops.split_once(", ").unwrap().0, address);
    assert_eq!(header(&seen, "x-real-ip"), Some(address));
    assert_eq!(header(&seen, "x-forwarded-proto"), Some("https"));
    assert_eq!(header(&seen, "x-forwarded-host"), Some("localhost"));
    let published = docker(&["port", &stack.container("distributor")]);
    assert_eq!(published.ok().stdout, "", "a way around the proxy");
    let log = docker(&["logs", &stack.container("distributor")]).stdout;
    assert_eq!(log.parse::<Value>().unwrap()["client"], address);

    let upgrade = "GET /socket HTTP/1.1|Host: localhost|Connection: Upgrade|Upgrade: websocket||";
    let mut socket = Tls::open(&stack, upgrade);
    socket.through("HTTP/1.1 101");
    socket.send("there and back|");
    socket.through("there and back");
    // The app never ends this response.
    Tls::open(&stack, "GET /events HTTP/1.1|Host: localhost||").through("data: first");
    Tls::open(&stack, "GET / HTTP/1.1|Host: other.test||").through("HTTP/1.1 421");

    let (mut plain, mut answer) = (
        TcpStream::connect(stack.published("https", 8080)).unwrap(),
        String::new(),
    );
    let request = b"GET /a?b=c HTTP/1.0\r\nHost: localhost:8080\r\n\r\n";
    plain.write_all(request).unwrap();
    plain.read_to_string(&mut answer).unwrap();
    assert!(
        answer.contains("Location: https://localhost/a?b=c\r\n"),
        "{answer}"
    );

    let root = || docker(&["exec", &visitor, "cat", ROOT]).ok().stdout;
    let first_root = root();
    stack.compose(&["kill", "https"]).ok();
    let down = stack.run(&["status"]).exits(1);
    down.says("`docker compose up -d https`");
    let recreate = ["--force-recreate", "--timeout=0", "https", "distributor"];
    stack
        .compose(&[&["up", "--wait"], &recreate[..]].concat())
        .ok();
    assert_eq!(root(), first_root);
    let cookie = header(&seen, "Set-Cookie").unwrap();
    assert!(cookie.ends_with("; Secure"), "{cookie}");
    let again = get(&format!("Cookie: {}|", cookie.split(';').next().unwrap()));
    assert_eq!(header(&again, "served-by"), header(&seen, "served-by"));
    assert_eq!(header(&again, "Set-Cookie"), None);
}

#[test]
#[ignore = "needs Docker"]
fn the_https_overlay_builds_from_the_stacks_sources_and_is_as_hardened_as_the_rest() {
    let variables = [
        ("DEVRAL_DOMAIN", "shop.test"),
        ("DEVRAL_APP_IMAGE", "shop/web"),
        ("DEVRAL_APP_PASSWORD", "abc"),
    ];
    let files = "COMPOSE_FILE=compose.yaml:devral/compose/https.yaml";
    for stack in [
        Stack::devral(&["own-app", "https"], &variables),
        own_site(APP, &[files, "DEVRAL_DOMAIN=shop.test"]),
    ] {
        let model = stack.compose(&["config", "--format=json"]).ok().json();
        let [https, gate, node] = ["https", "gate", "store-1"].map(|name| &model["services"][name]);
        assert_eq!(https["build"]["context"], node["build"]["context"]);
        assert_eq!(https["build"]["target"], "https");
        for key in ["cap_drop", "init", "logging", "read_only", "security_opt"] {
            assert_eq!(https[key], gate[key], "{key}");
        }
    }
}

/// What Prometheus's API says under this name.
fn ask(prometheus: SocketAddr, name: &str) -> Value {
    let (_, body) = http(prometheus, "GET", &format!("/api/v1/{name}"), &[], "").unwrap();
    body.parse::<Value>().unwrap()["data"].take()
}

fn wait_for(prometheus: SocketAddr, expression: &str) {
    eventually(expression, || series(prometheus, expression, true).pop());
}

#[test]
#[ignore = "needs Docker"]
fn an_own_app_is_not_scraped_and_its_outage_alerts_and_fails_status() {
    let alertmanagers = "DEVRAL_ALERTMANAGER=distributor:9093, https://distributor/alerts/";
    let stack = own_site(APP, &[alertmanagers]).up(&["distributor", "prometheus"]);
    let prometheus = stack.published("prometheus", 9090);
    let jobs = json!(["distributor", "gate", "store"]);
    assert_eq!(ask(prometheus, "scrape_pools")["scrapePools"], jobs);
    let site = |code| stack.run(&["status", "--json"]).exits(code).json()["site"].take();
    assert_eq!(site(0)["up"], true);

    stack.compose(&["kill", "replica"]).ok();
    wait_for(prometheus, r#"ALERTS{alertname="NoReadyReplica"}"#);
    let status = stack.run(&["status"]).exits(1);
    status.says("The site is down").says("has no ready replica");
    let expected = json!([
        {"url": "http://distributor:9093/api/v2/alerts"},
        {"url": "https://distributor:443/alerts/api/v2/alerts"},
    ]);
    eventually("both Alertmanagers", || {
        let mut found = ask(prometheus, "alertmanagers")["activeAlertmanagers"].take();
        found.as_array_mut()?.sort_by_key(Value::to_string);
        (found == expected).then_some(())
    });

    stack.compose(&["kill", "distributor"]).ok();
    let cure = "`docker compose up -d distributor` starts it";
    assert_eq!(site(1)["cure"], cure);
    stack.compose(&["rm", "--force", "distributor"]).ok();
    assert_eq!(site(0), Value::Null);
}

#[test]
#[ignore = "needs Docker"]
fn slow_an_own_app_is_scraped_at_the_port_and_path_that_are_named() {
    let stack = own_site(APP, &["DEVRAL_APP_METRICS=8000/stats"]).up(&["replica", "prometheus"]);
    let prometheus = stack.published("prometheus", 9090);
    wait_for(prometheus, r#"sum(shop_orders{job="replica"}) == 14"#);
}

#[test]
#[ignore = "needs Docker"]
fn slow_every_target_is_up_in_each_size_of_store() {
    for (overlay, nodes) in [("one-node", 1), ("witness", 3), ("five-nodes", 5)] {
        let stack = Stack::devral(&[overlay], &[]).up(&[]).up(&["prometheus"]);
        // Beside the nodes there are a distributor, two replicas and a gate.
        let all_up = format!("count(up) == {0} and sum(up) == {0}", nodes + 4);
        wait_for(stack.published("prometheus", 9090), &all_up);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_bad_setting_stops_prometheus_or_caddy_with_its_name_and_the_cure() {
    for (image, name, value, cure) in [
        ("prometheus", "ALERTMANAGER", "alerts", "HOST:PORT"),
        (
            "prometheus",
            "ALERTMANAGER",
            "localhost:9093",
            "own container",
        ),
        (
            "prometheus",
            "ALERTMANAGER",
            "http://me:hunter2@a",
            "no login",
        ),
        ("prometheus", "APP_METRICS", "8000/\"\nx: y", "8000/stats"),
        ("https", "DOMAIN", "https://shop.test", "no scheme"),
    ] {
        let (image, name) = (format!("devral-{image}:0.2.0"), format!("DEVRAL_{name}"));
        let setting = format!("--env={name}={value}");
        let run = docker(&["run", "--rm", "--network=none", &setting, &image]);
        let run = run.exits(1).says(&name).says(cure);
        assert!(!run.stderr.contains("hunter2"));
    }
}
