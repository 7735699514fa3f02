//! Switches off each of the core's mechanisms, and halves and doubles each tuning value, on drawn days in the simulator.

fn main() -> anyhow::Result<()> {
    headroom::run_tuning_benchmark()
}
