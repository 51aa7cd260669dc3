//! The loan API against PostgreSQL.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::replica::{Api, Replica, answers, count};
use crate::store::Store;

/// One store serves all the parts, because starting it takes longer than they do.
#[tokio::test]
#[ignore = "needs Docker"]
async fn replicas_that_start_together_share_one_schema_and_keep_its_rules() {
    let store = Store::one_node(&[]).await;
    let url = store.url().await;
    let start = || Replica::ready(&url, &[]);
    let replicas: [Replica; 3] = tokio::join!(start(), start(), start()).into();
    for replica in &replicas {
        assert_eq!(replica.metric("pool_open").await, 8.0);
        assert_eq!(replica.metric("warmup_failures_total").await, 0.0);
        assert!(replica.metric("ready_seconds").await > 0.0);
    }
    let apis = replicas.each_ref().map(|replica| &replica.api);
    a_book_goes_out_and_comes_back(apis[0]).await;
    of_many_who_want_one_book_one_gets_it(apis).await;
    one_key_makes_one_loan(apis).await;
    pages_hold_every_loan_once(apis[0]).await;
}

async fn a_book_goes_out_and_comes_back(api: &Api) {
    let lent = api.lend(i64::MAX, None).await;
    assert_eq!(
        (lent.status, &lent.body["book_id"]),
        (201, &json!(i64::MAX))
    );
    assert_eq!(lent.body["returned_at"], Value::Null);
    let path = lent.headers["location"].to_str().unwrap();
    assert_eq!(api.call(&format!("GET {path}")).await.body, lent.body);
    assert_eq!(api.lend(i64::MAX, None).await.status, 409);

    let returned = api.call(&format!("POST {path}/return")).await;
    assert!(returned.status == 200 && returned.body["returned_at"].is_string());
    assert_eq!(api.lend(i64::MAX, None).await.status, 201);
    let again = api.call(&format!("POST {path}/return")).await;
    assert_eq!((again.status, again.body), (200, returned.body));
    assert_eq!(api.lend(i64::MAX, None).await.status, 409);

    assert_eq!(api.call("GET /loans/999999").await.status, 404);
    assert_eq!(api.call("POST /loans/999999/return").await.status, 404);
}

async fn of_many_who_want_one_book_one_gets_it(apis: [&Api; 3]) {
    for book in 1..=10 {
        let all = answers(apis.repeat(8).iter().map(|api| api.begin_loan(book, None))).await;
        assert_eq!((count(&all, 201), count(&all, 409)), (1, 23));
    }
}

async fn one_key_makes_one_loan(apis: [&Api; 3]) {
    for book in 11..=20 {
        let key = format!("'); DROP TABLE loans; -- {book}");
        let key = Some(key.as_str());
        let all = answers(apis.repeat(8).iter().map(|api| api.begin_loan(book, key))).await;
        assert_eq!(count(&all, 201), 24);
        let id = &all[0].body["id"];
        assert!(all.iter().all(|answer| answer.body["id"] == *id));

        apis[0].call(&format!("POST /loans/{id}/return")).await;
        assert_eq!(apis[1].lend(book, key).await.body["id"], *id);
        assert_eq!(apis[1].lend(book + 100, key).await.status, 422);
    }
}

async fn pages_hold_every_loan_once(api: &Api) {
    let (mut ids, mut after, mut pages) = (HashSet::new(), json!(0), 0);
    while !after.is_null() {
        let page = api
            .call(&format!("GET /loans?after={after}&limit=11"))
            .await
            .body;
        for loan in page["loans"].as_array().unwrap() {
            assert!(ids.insert(loan["id"].as_i64().unwrap()));
        }
        (after, pages) = (page["next"].clone(), pages + 1);
    }
    assert_eq!((ids.len(), pages), (22, 2));
}
