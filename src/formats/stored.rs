//! How a value of the core is written without the core knowing. Its shape is spelt out here, as serde's *remote* definition,
//! so a change in the core cannot change the format: it fails to compile instead.
//!
//! A field of such a type takes `#[serde(with = "stored")]`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub trait Format: Sized {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
}

/// Names the remote definition of each type.
macro_rules! formats {
    ($($type:ty => $shape:ty),* $(,)?) => {$(
        impl $crate::formats::stored::Format for $type {
            fn write<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$shape>::serialize(self, serializer)
            }

            fn read<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$shape>::deserialize(deserializer)
            }
        }
    )*};
}
pub(super) use formats;

pub fn serialize<T: Format, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.write(serializer)
}

pub fn deserialize<'de, T: Format, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::read(deserializer)
}

/// A record is logged each minute, so a new field is left out while it says nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A value as a record would hold it.
pub struct Stored<'a, T>(pub &'a T);

impl<T: Format> Serialize for Stored<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.write(serializer)
    }
}

#[derive(Deserialize)]
#[serde(transparent, bound = "T: Format")]
struct Read<T>(#[serde(deserialize_with = "deserialize")] T);

impl<T: Format> Format for Option<T> {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(Stored).serialize(serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<Read<T>>::deserialize(deserializer)?.map(|read| read.0))
    }
}

impl<T: Format> Format for Vec<T> {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(Stored))
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::<Read<T>>::deserialize(deserializer)?
            .into_iter()
            .map(|read| read.0)
            .collect())
    }
}
