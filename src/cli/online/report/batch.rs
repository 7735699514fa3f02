//! Gathers the queries of services that are read side by side, so that CloudWatch gets a few large calls.

use std::cell::RefCell;

use async_trait::async_trait;
use futures::channel::oneshot;

use crate::failure::Answer;
use crate::metrics::{Datum, Metrics, Query, read_together};
use crate::series::Series;

pub struct Batched<'a> {
    metrics: &'a dyn Metrics,
    waiting: RefCell<Vec<WaitingRead>>,
}

struct WaitingRead {
    queries: Vec<Query>,
    reply: oneshot::Sender<Vec<Answer<Series>>>,
}

impl<'a> Batched<'a> {
    pub fn new(metrics: &'a dyn Metrics) -> Self {
        Self {
            metrics,
            waiting: RefCell::default(),
        }
    }
}

#[async_trait(?Send)]
impl Metrics for Batched<'_> {
    /// Lets the other readers add their queries. The first reader to go on then reads for all of them.
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        let (reply, answers) = oneshot::channel();
        let queries = queries.to_vec();
        self.waiting
            .borrow_mut()
            .push(WaitingRead { queries, reply });
        tokio::task::yield_now().await;

        let reads = self.waiting.take();
        let lists = reads.iter().map(|read| read.queries.clone()).collect();
        let lists_answers = read_together(self.metrics, lists).await;
        for (read, list_answers) in reads.into_iter().zip(lists_answers) {
            // A reader that has gone needs no answer.
            let _ = read.reply.send(list_answers);
        }
        answers.await.expect("every reader is polled to its end")
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        self.metrics.write_metrics(namespace, data).await
    }
}
