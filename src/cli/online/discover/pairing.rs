//! Which queue a service works off.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// A variable holds the queue's bare name.
    Possible,
    /// A variable holds its URL or ARN, though the service may only send to it.
    Likely,
    /// The service is scaled on it today.
    Sure,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pairing {
    pub queue: String,
    pub confidence: Confidence,
    pub evidence: String,
}

/// `variables` holds (queue, variable, by more than its name).
pub fn pair(
    by_policy: &[&String],
    variables: &[(String, String, bool)],
    load_balanced: bool,
) -> Result<Pairing, String> {
    let is_dead_letter = |text: &str| {
        ["dlq", "deadletter"].iter().any(|word| text.to_lowercase().replace(['_', '-'], "").contains(word))
    };
    let mut named: Vec<_> =
        variables.iter().filter(|(queue, variable, _)| !is_dead_letter(queue) && !is_dead_letter(variable)).collect();
    // A bare name may be there by chance, such as the name of the environment.
    let any_address = named.iter().any(|found| found.2);
    named.retain(|(_, variable, by_address)| *by_address || !any_address || variable.to_lowercase().contains("queue"));
    named.sort_by_key(|(queue, _, by_address)| (queue, !by_address));
    named.dedup_by_key(|found| &found.0);
    let several = |source: &str, queues: Vec<&str>| {
        Err(format!("its {source} name several queues ({}); write its entry by hand", queues.join(", ")))
    };
    match (by_policy, &named[..]) {
        ([queue], _) => Ok(Pairing {
            queue: queue.to_string(),
            confidence: Confidence::Sure,
            evidence: "its scaling policy's alarm".into(),
        }),
        ([_, ..], _) => several("scaling policies", by_policy.iter().map(|queue| queue.as_str()).collect()),
        _ if load_balanced => Err("it is behind a load balancer, so it is taken for a web service".into()),
        (_, []) => Err("neither a variable nor a scaling policy names a queue".into()),
        (_, [(queue, variable, by_address)]) => {
            let confidence = if *by_address { Confidence::Likely } else { Confidence::Possible };
            Ok(Pairing { queue: queue.clone(), confidence, evidence: format!("the variable {variable}") })
        }
        _ => several("variables", named.iter().map(|found| found.0.as_str()).collect()),
    }
}

/// A queue can have one service. It is the one that is scaled on it, or else none.
pub fn settle_rivals(pairings: &mut [(String, Result<Pairing, String>)]) {
    let claims: Vec<(String, Pairing)> =
        pairings.iter().filter_map(|(id, pairing)| Some((id.clone(), pairing.clone().ok()?))).collect();
    for (id, pairing) in pairings {
        let Ok(own) = pairing else { continue };
        let beats_own = |other: &Pairing| {
            other.queue == own.queue && (other.confidence == Confidence::Sure || own.confidence != Confidence::Sure)
        };
        if let Some((rival, _)) = claims.iter().find(|(other, claim)| other != id && beats_own(claim)) {
            *pairing = Err(format!(
                "{rival} names queue {} too, and one of them may only send to it; write its entry by hand",
                own.queue
            ));
        }
    }
}
