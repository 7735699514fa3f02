//! Halves and doubles each of the core's tuning values, on drawn days in the simulator.

fn main() -> anyhow::Result<()> {
    headroom::run_tuning_benchmark()
}
