use super::Shop;

const KEYS: &str = "kind: cloudwatch, namespace: Builds, waiting: Scheduled, busy: Running, dimensions: {Org: acme, Queue: '{queue}'}";

#[test]
fn a_published_backlog_is_read_while_it_is_fresh_and_is_unknown_after_five_minutes() {
    let shop = Shop::new(KEYS);
    let mut state = shop.account.state();
    let minute = state.now() as i64 / 60 * 60;
    for (name, value) in [("Scheduled", 40.0), ("Running", 2.0)] {
        state.metrics.written.insert(
            format!("Builds {name} acme jobs"),
            [(minute - 120, 1.0), (minute - 60, value)].into(),
        );
    }
    drop(state);
    shop.reads(40, 2);
    shop.run("check").says("no done or sent metric");
    shop.run("backtest").fails_in_one_sentence("history");
    shop.scaler().scheduled();
    assert_eq!(shop.account.desired("worker"), 2);

    shop.account.pass(300.0);
    assert!(
        shop.scaler()
            .scheduled()
            .logged("ERROR", "no point of Scheduled")
            && shop.account.desired("worker") == 2
    );
}
