//! Support for the types here that derive serde.
//!
//! Their names are a stored format, which `formats/tests` pins. A field that is renamed keeps its stored name through
//! `#[serde(rename)]`, and a field that is added needs a default.

/// Returns true if a field says nothing. A record is logged each minute, so it leaves most such fields out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
