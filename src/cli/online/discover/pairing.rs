//! Which queues a service works off.

use serde::Serialize;

use super::evidence::{Hint, Mention};

/// A role that may receive from more queues than this says nothing about which are its own.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// A variable holds the queue's bare name.
    Possible,
    /// A variable or the command holds its URL or ARN, or names it as the one to work on.
    Likely,
    /// The user says so, the service is scaled on it today, or its role may receive from it and few others.
    Sure,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pairing {
    /// The first of `queues`.
    pub queue: String,
    pub queues: Vec<String>,
    pub confidence: Confidence,
    pub evidence: String,
    /// Why it is not safe to take live as it is.
    pub doubt: Option<String>,
    /// Of two services that claim a queue, the one with the stronger evidence gets it.
    #[serde(skip)]
    strength: u8,
}

#[derive(Default)]
pub struct Evidence {
    pub by_user: Vec<String>,
    pub by_policy: Vec<String>,
    pub mentions: Vec<Mention>,
    /// `None` where the role is unknown.
    pub receivable: Option<Vec<String>>,
    pub load_balanced: bool,
}

fn pairing(
    mut queues: Vec<String>,
    confidence: Confidence,
    evidence: &str,
    strength: u8,
) -> Pairing {
    let mut seen = std::collections::HashSet::new();
    queues.retain(|queue| seen.insert(queue.clone()));
    Pairing {
        queue: queues[0].clone(),
        queues,
        confidence,
        evidence: evidence.into(),
        doubt: None,
        strength,
    }
}

/// Fails with the reason why there is no pair.
pub fn pair(
    Evidence {
        by_user,
        by_policy,
        mut mentions,
        receivable,
        load_balanced,
    }: Evidence,
) -> Result<Pairing, String> {
    if !by_user.is_empty() {
        return Ok(pairing(by_user, Confidence::Sure, "--pair", 9));
    }
    if !by_policy.is_empty() {
        let doubt = load_balanced.then(|| "it is also behind a load balancer".into());
        return Ok(Pairing {
            doubt,
            ..pairing(by_policy, Confidence::Sure, "its scaling policy's alarm", 8)
        });
    }
    if load_balanced {
        return Err("it is behind a load balancer, so it is taken for a web service".into());
    }
    let named = mentions
        .iter()
        .find(|mention| mention.hint != Hint::Faint)
        .cloned();
    mentions.retain(|mention| {
        receivable
            .as_ref()
            .is_none_or(|queues| queues.contains(&mention.queue))
    });
    let sends_to: Vec<String> = mentions
        .iter()
        .filter(|mention| mention.hint == Hint::Sends)
        .map(|mention| mention.queue.clone())
        .collect();
    let best = mentions
        .iter()
        .map(|mention| mention.hint)
        .max()
        .filter(|&hint| hint != Hint::Sends);
    let own: Vec<String> = receivable
        .clone()
        .filter(|queues| queues.len() <= FEW)
        .unwrap_or_default();
    mentions.retain(|mention| {
        Some(mention.hint) == best
            && (mention.hint == Hint::Receives || !sends_to.contains(&mention.queue))
    });

    let queues: Vec<String> = mentions
        .iter()
        .map(|mention| mention.queue.clone())
        .collect();
    let Some(first) = mentions.first() else {
        let unnamed: Vec<String> = own
            .into_iter()
            .filter(|queue| !sends_to.contains(queue))
            .collect();
        return match (&unnamed[..], named) {
            ([_], _) => Ok(pairing(
                unnamed,
                Confidence::Likely,
                "its role may receive from it",
                4,
            )),
            ([_, ..], _) => Err(format!(
                "its role may receive from several queues ({}), and nothing names one; pass --pair",
                unnamed.join(", ")
            )),
            ([], Some(mention)) if sends_to.is_empty() => Err(format!(
                "its role may not receive from {}, so it only sends to it",
                mention.queue
            )),
            ([], Some(mention)) => Err(format!(
                "by the name of {}, it only sends to {}",
                mention.place, mention.queue
            )),
            ([], None) => Err(
                "neither a variable, its command, its role nor a scaling policy names a queue"
                    .into(),
            ),
        };
    };
    let receives = u8::from(first.hint == Hint::Receives);
    let found = match (own.is_empty(), first.by_address) {
        (false, _) => pairing(
            queues,
            Confidence::Sure,
            &format!("{}, and its role", first.place),
            5 + receives,
        ),
        (true, true) => pairing(queues, Confidence::Likely, &first.place, 1 + receives),
        (true, false) => pairing(queues, Confidence::Possible, &first.place, 1 + receives),
    };
    match found.confidence {
        Confidence::Sure => Ok(found),
        _ if found.queues.len() > 1 && first.hint != Hint::Receives => Err(format!(
            "its variables name several queues ({}); pass --pair",
            found.queues.join(", ")
        )),
        _ => Ok(Pairing {
            doubt: (first.hint == Hint::Faint)
                .then(|| format!("{} may hold that name by chance", first.place)),
            ..found
        }),
    }
}

/// A queue can have one service. It is the one with the strongest evidence, or else none.
pub fn settle_rivals(pairings: &mut [(String, Result<Pairing, String>)]) {
    let claims: Vec<(String, Pairing)> = pairings
        .iter()
        .filter_map(|(id, pairing)| Some((id.clone(), pairing.clone().ok()?)))
        .collect();
    for (id, pairing) in pairings {
        let Ok(own) = pairing else { continue };
        let rival = claims
            .iter()
            .filter(|(other, claim)| other != id && claim.strength >= own.strength)
            .find_map(|(other, claim)| {
                Some((
                    other,
                    claim
                        .queues
                        .iter()
                        .find(|queue| own.queues.contains(queue))?,
                ))
            });
        if let Some((rival, queue)) = rival {
            *pairing = Err(format!(
                "{rival} names queue {queue} too, and one of them may only send to it; pass --pair"
            ));
        }
    }
}
