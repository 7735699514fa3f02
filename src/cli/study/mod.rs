//! The result of `simulate` or `backtest`: headroom's run, and the runs beside it.

mod chart;
mod report;
mod results;
mod runs;
mod text;

use std::path::Path;

use anyhow::Context;

use super::output::Output;
pub use results::{Actual, Rush, Study};
pub use runs::side_by_side;

impl Study {
    pub fn present(&self, report: Option<&Path>) -> anyhow::Result<Output> {
        let written = report.map(|path| {
            std::fs::write(path, report::page(self)?)
                .with_context(|| format!("cannot write the report {}", path.display()))
        });
        let failure = written
            .and_then(Result::err)
            .map(|error| format!("{error:#}"));
        Ok(Output::new(text::summary(self), self)?.failing_with(failure))
    }
}
