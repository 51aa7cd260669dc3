//! The cookie that keeps a client on one app.

use std::sync::atomic::Ordering::SeqCst;

use crate::app::{App, canned};
use crate::distributor::{Distributor, NO_CHECKS, ROUND_ROBIN};
use crate::until;

const ON: (&str, &str) = ("DEVRAL_AFFINITY", "true");
const KEY: (&str, &str) = ("DEVRAL_AFFINITY_KEY", "a key that is long enough");

/// The `Set-Cookie` values of a 200, for a request with these lines in its head.
async fn cookies_for(distributor: &Distributor, lines: &str) -> Vec<String> {
    let request = format!("GET / HTTP/1.1|Host: a|Connection: close|{lines}|");
    let response = distributor.raw(&request).await;
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    let lines = response.lines();
    let cookies = lines.filter_map(|line| line.strip_prefix("set-cookie: "));
    cookies.map(str::to_owned).collect()
}

#[derive(Default)]
struct Browser {
    cookie: String,
}

impl Browser {
    /// Which of `apps` got its request, and whether it was given a cookie.
    async fn visit(&mut self, distributor: &Distributor, apps: &[&App]) -> (usize, bool) {
        let before: Vec<_> = apps.iter().map(|app| app.requests()).collect();
        let lines = format!("Cookie: theme=dark; {}|", self.cookie);
        let given = cookies_for(distributor, &lines).await;
        if let Some(cookie) = given.first() {
            self.cookie = cookie.split(';').next().unwrap().to_owned();
        }
        let served = (0..apps.len()).find(|at| apps[*at].requests() > before[*at]);
        (served.unwrap(), !given.is_empty())
    }
}

#[tokio::test]
async fn a_client_keeps_its_app_on_any_distributor_with_the_key_and_as_apps_are_added() {
    let apps = [(); 4].map(|()| App::start());
    let apps = apps.each_ref();
    let first = Distributor::over(&apps[..2], &[ON, KEY]).await;
    let mut browser = Browser::default();
    let (own, was_given) = browser.visit(&first, &apps).await;
    assert!(was_given);
    let second = Distributor::over(&apps, &[ON, KEY]).await;
    for distributor in [&first, &second].repeat(4) {
        assert_eq!(browser.visit(distributor, &apps).await, (own, false));
    }
}

#[tokio::test]
async fn newcomers_are_spread_evenly_between_the_requests_of_a_regular() {
    let apps = [(); 3].map(|()| App::start());
    let apps = apps.each_ref();
    let distributor = Distributor::over(&apps, &[ON, KEY, ROUND_ROBIN]).await;
    let (mut regular, mut newcomers) = (Browser::default(), [0; 3]);
    for _ in 0..6 {
        regular.visit(&distributor, &apps).await;
        newcomers[Browser::default().visit(&distributor, &apps).await.0] += 1;
    }
    assert_eq!(newcomers, [2; 3]);
}

#[tokio::test]
async fn a_client_whose_app_is_unready_drained_or_gone_is_moved_for_good() {
    let mut apps = [App::start(), App::start()];
    let distributor = Distributor::over(&apps.each_ref(), &[ON, KEY]).await;
    let mut browser = Browser::default();
    let mut visit = async |apps: &[App; 2]| browser.visit(&distributor, &apps.each_ref()).await;
    let (one, _) = visit(&apps).await;
    let (other, addresses) = (1 - one, apps.each_ref().map(|app| app.address));

    apps[one].state.unready.store(true, SeqCst);
    let noticed = async || distributor.metric("upstreams{state=\"ready\"}").await == 1;
    until("a check has noticed", noticed).await;
    assert_eq!(visit(&apps).await, (other, true));
    apps[one].state.unready.store(false, SeqCst);
    distributor.command("await", addresses[one]).await.unwrap();
    assert_eq!(visit(&apps).await, (other, false));

    let drained = distributor.command("drain", addresses[other]);
    drained.await.unwrap();
    assert_eq!(visit(&apps).await, (one, true));
    let back = distributor.command("await", addresses[other]);
    back.await.unwrap();

    apps[one].kill().await;
    assert_eq!(visit(&apps).await, (other, true));
}

#[tokio::test]
async fn one_closed_connection_does_not_move_a_client_but_two_do() {
    let apps = [App::start(), App::start()];
    let apps = apps.each_ref();
    let distributor = Distributor::over(&apps, &[ON, KEY]).await;
    let mut browser = Browser::default();
    let (own, _) = browser.visit(&distributor, &apps).await;
    for (closed, moved) in [(1, false), (2, true)] {
        apps[own].state.to_drop.store(closed, SeqCst);
        assert_eq!(browser.visit(&distributor, &apps).await.1, moved);
        assert_eq!(apps[1 - own].requests(), usize::from(moved));
    }
}

#[tokio::test]
async fn a_cookie_that_this_key_did_not_make_chooses_nothing() {
    let apps = [App::start(), App::start()];
    let apps = apps.each_ref();
    let other_key = ("DEVRAL_AFFINITY_KEY", "the key of some other site");
    let elsewhere = Distributor::over(&apps, &[ON, other_key]).await;
    let mut stranger = Browser::default();
    stranger.visit(&elsewhere, &apps).await;

    let distributor = Distributor::over(&apps, &[ON, KEY, ROUND_ROBIN]).await;
    let by_address = format!("devral_affinity={}", apps[0].address);
    for cookie in [stranger.cookie, by_address] {
        let mut visits = Vec::new();
        for cookie in [cookie.clone(), cookie] {
            visits.push(Browser { cookie }.visit(&distributor, &apps).await);
        }
        visits.sort();
        assert_eq!(visits, [(0, true), (1, true)]);
    }
}

#[tokio::test]
async fn the_cookie_joins_the_apps_own_and_is_secure_only_on_a_trusted_proxys_word() {
    let app = canned("HTTP/1.1 200 OK\r\nSet-Cookie: own=1\r\nContent-Length: 0\r\n\r\n");
    let over_https = "X-Forwarded-Proto: https|";
    let off = Distributor::start(&[app], &[NO_CHECKS, KEY]).await;
    assert_eq!(cookies_for(&off, over_https).await, ["own=1"]);
    for (trusted, ending) in [("false", ""), ("true", "; Secure")] {
        let settings = [NO_CHECKS, ON, KEY, ("DEVRAL_TRUST_FORWARDED", trusted)];
        let distributor = Distributor::start(&[app], &settings).await;
        let cookies = cookies_for(&distributor, over_https).await;
        assert_eq!(cookies[0], "own=1");
        let attributes = format!("Path=/; HttpOnly; SameSite=Lax{ending}");
        assert_eq!(cookies[1].split_once("; ").unwrap().1, attributes);
    }
}
