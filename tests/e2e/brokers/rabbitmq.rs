use super::{PASSWORD, Shop, busy_worker};
use crate::support::servers::rabbitmq;
use crate::support::workers::Worker;

#[test]
#[ignore = "needs RabbitMQ"]
fn celery_on_rabbitmq_is_read_once_a_minute() {
    let server = rabbitmq(PASSWORD);
    let _worker = busy_worker(Worker::Celery, &server);
    let mut shop = Shop::new(&format!(
        "kind: rabbitmq, url: 'http://headroom@127.0.0.1:{}/a%2Fshop', secret: /secret",
        server.port
    ));
    // The two that run were acknowledged as they began, and eight are prefetched.
    shop.reads(2, 8);
    crate::support::wait_until(|| shop.reads(2, 8)["done"] == 5.0);

    let mut scaler = shop.scaler();
    scaler.scheduled();
    shop.config = shop.config.replace("queue: jobs", "queue: jbos");
    shop.run("check")
        .says("no queue a/shop / jbos")
        .says("it has jobs");
    shop.account
        .state()
        .parameters
        .insert("/secret".into(), "wrong".into());
    shop.run("plan")
        .fails_in_one_sentence("refuses the user or the password");
    drop(server);
    assert_eq!(
        scaler.scheduled().metric("Errors"),
        0.0,
        "the server was asked again within the minute"
    );
}
