//! Puts the scaler in charge of drawn days in the simulator, beside a reference that is told the truth.

fn main() -> anyhow::Result<()> {
    headroom::run_days_benchmark()
}
