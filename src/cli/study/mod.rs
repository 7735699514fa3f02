//! A study is the result of `simulate` or `backtest`: headroom's run, and the runs that it is compared with.

mod chart;
mod report;
mod results;
mod runs;
mod text;

use std::path::Path;

use anyhow::Context;

use super::output::Output;
pub use results::Study;
#[cfg(feature = "cli")]
pub use results::{Actual, Rush};
#[cfg(feature = "cli")]
pub use runs::side_by_side;

impl Study {
    /// Returns the study as a command's output, and writes it as a page to `report`, if that is given. A page that
    /// cannot be written fails the command, but the output is still shown.
    pub fn present(&self, report: Option<&Path>) -> anyhow::Result<Output> {
        let failure = match report {
            Some(path) => self
                .write_report(path)
                .err()
                .map(|error| format!("{error:#}")),
            None => None,
        };
        Ok(Output::new(text::summary(self), self)?.failing_with(failure))
    }

    fn write_report(&self, path: &Path) -> anyhow::Result<()> {
        std::fs::write(path, report::page(self)?)
            .with_context(|| format!("cannot write the report {}", path.display()))
    }
}
