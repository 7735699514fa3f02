//! Turns the name of a signal into the signal.

use rustix::process::Signal;

/// Returns the signal with this name, which must be one that the configuration accepts.
pub fn signal_named(name: &str) -> Signal {
    match name {
        "INT" => Signal::INT,
        "HUP" => Signal::HUP,
        "QUIT" => Signal::QUIT,
        "USR1" => Signal::USR1,
        "USR2" => Signal::USR2,
        "TSTP" => Signal::TSTP,
        "WINCH" => Signal::WINCH,
        "ALRM" => Signal::ALARM,
        _ => Signal::TERM,
    }
}
