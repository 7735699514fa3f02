//! Halves and doubles each of the core's tuning values, on drawn days in the simulator.

fn main() {
    headroom::run_tuning_benchmark();
}
