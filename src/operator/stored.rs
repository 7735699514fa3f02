//! What the operator keeps in ConfigMaps. It is a stored format: gzipped JSON with a version.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::ServiceConfig;
use crate::series::Series;

const FORMAT: u32 = 1;
/// The most bytes that are unpacked. Whoever may write a namespace's ConfigMaps can put anything there.
const MOST_BYTES: u64 = 4 << 20;
/// No stored number comes near this, and a larger one could keep a tick busy.
const LARGEST_NUMBER: f64 = 1e12;

/// The memories or the histories of one resource.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored<T> {
    format: u32,
    /// The queues that this is about. A resource whose queues have changed starts afresh.
    queues: Vec<String>,
    dry_run: bool,
    /// One for each tier.
    pub tiers: Vec<T>,
}

/// The messages that were sent, by the start of each five minutes and of each minute. Empty bins within are left out.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub coarse: Series,
    pub fine: Series,
}

impl Arrivals {
    pub fn new(bins: [Series; 2]) -> Self {
        let [coarse, fine] = bins.map(|bins| {
            let last = bins.len().saturating_sub(1);
            let kept = bins
                .into_iter()
                .enumerate()
                .filter(|&(index, (_, sent))| sent > 0.0 || index == 0 || index == last);
            kept.map(|(_, (start, sent))| (start, (sent * 100.0).round() / 100.0))
                .collect()
        });
        Self { coarse, fine }
    }
}

impl<T> Stored<T> {
    pub fn new(service: &ServiceConfig, tiers: Vec<T>) -> Self {
        Self {
            format: FORMAT,
            queues: service.queues.iter().map(ToString::to_string).collect(),
            dry_run: service.dry_run,
            tiers,
        }
    }

    pub fn is_about(&self, service: &ServiceConfig) -> bool {
        self.tiers.len() == service.tier_count()
            && self.queues == Self::new(service, Vec::new()).queues
    }

    /// Returns true if this was stored while the resource was a dry run just if it is one now.
    pub fn has_mode_of(&self, service: &ServiceConfig) -> bool {
        self.dry_run == service.dry_run
    }

    pub fn pack(&self) -> anyhow::Result<Vec<u8>>
    where
        T: Serialize,
    {
        let mut packed = Vec::new();
        GzEncoder::new(&serde_json::to_vec(self)?[..], Compression::fast())
            .read_to_end(&mut packed)?;
        Ok(packed)
    }

    pub fn unpack(packed: &[u8]) -> anyhow::Result<Self>
    where
        T: DeserializeOwned,
    {
        let mut text = String::new();
        GzDecoder::new(packed)
            .take(MOST_BYTES)
            .read_to_string(&mut text)?;
        Self::from_json(&text)
    }

    fn from_json(text: &str) -> anyhow::Result<Self>
    where
        T: DeserializeOwned,
    {
        let json: Value = serde_json::from_str(text)?;
        anyhow::ensure!(json["format"] == FORMAT, "it is not of format {FORMAT}");
        anyhow::ensure!(is_sane(&json), "it holds a number that cannot be right");
        Ok(serde_json::from_value(json)?)
    }
}

fn is_sane(json: &Value) -> bool {
    match json {
        Value::Number(number) => number
            .as_f64()
            .is_some_and(|number| number.abs() <= LARGEST_NUMBER),
        Value::Array(items) => items.iter().all(is_sane),
        Value::Object(fields) => fields.values().all(is_sane),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Memory;

    const MEMORY: &str = include_str!("../../docs/samples/operator-memory-1.json");
    const HISTORY: &str = include_str!("../../docs/samples/operator-history-1.json");

    #[test]
    fn the_samples_of_format_1_open_whole() {
        let memory = Stored::<Memory>::from_json(MEMORY).unwrap();
        assert!(memory.tiers[0].service_time().is_some());
        assert_eq!(Stored::unpack(&memory.pack().unwrap()).unwrap(), memory);
        assert_eq!(
            serde_json::to_value(&memory).unwrap(),
            MEMORY.parse::<Value>().unwrap()
        );
        let history = Stored::<Arrivals>::from_json(HISTORY).unwrap();
        assert_eq!(
            serde_json::to_value(&history).unwrap(),
            HISTORY.parse::<Value>().unwrap()
        );
    }

    #[test]
    fn a_later_format_and_an_absurd_number_are_refused() {
        for text in [
            r#"{"format": 2}"#,
            r#"{"format": 1, "queues": [], "dry_run": false, "tiers": [{"load": 1e300}]}"#,
        ] {
            assert!(Stored::<Memory>::from_json(text).is_err());
        }
    }
}
