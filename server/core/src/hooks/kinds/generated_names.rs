//! Telling from a pod's name which workload it was made for.

/// The API server cuts a pod's `generateName` to this length, and adds a random suffix.
const LONGEST_PREFIX: usize = 58;
const SUFFIX: usize = 5;

/// What a controller puts between its workload's name and the random suffix.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Infix {
    None,
    TemplateHash,
}

pub(super) fn is_generated(pod_name: &str, workload_name: &str, infix: Infix) -> bool {
    // Neither a suffix nor a hash has vowels.
    let is_random = |text: &str| text.chars().all(|letter| "bcdfghjklmnpqrstvwxz2456789".contains(letter));
    let Some((base, suffix)) = pod_name.split_at_checked(pod_name.len().saturating_sub(SUFFIX)) else {
        return false;
    };
    let prefix = format!("{workload_name}-");
    let is_cut = base.len() == LONGEST_PREFIX;
    let base_fits = match base.strip_prefix(&prefix) {
        None => is_cut && prefix.starts_with(base),
        Some("") => is_cut || infix == Infix::None,
        Some(rest) => {
            let hash = rest.strip_suffix('-').or(is_cut.then_some(rest));
            infix == Infix::TemplateHash && hash.is_some_and(is_random)
        }
    };
    base_fits && is_random(suffix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_known_by_its_name_even_where_that_is_cut() {
        let long = "a".repeat(52);
        let longer = format!("{long}-bbbbbbb");
        for (pod, workload, infix, expected) in [
            ("web-5b99c49988-x7k2p", "web", Infix::TemplateHash, true),
            ("web-x7k2p", "web", Infix::None, true),
            (&format!("{long}-5b99cx7k2p"), &long, Infix::TemplateHash, true),
            (&format!("{long}-bbbbbx7k2p"), &longer, Infix::None, true),
            (&format!("{long}-cccccx7k2p"), &longer, Infix::None, false),
            ("web-agent-x7k2p", "web", Infix::TemplateHash, false),
            ("web-x7k2p", "web", Infix::TemplateHash, false),
            ("web-x7k2p", "web-agent", Infix::None, false),
            ("web-agent", "web", Infix::None, false),
            ("web-5b99c49988-x7k2p", "web", Infix::None, false),
        ] {
            assert_eq!(is_generated(pod, workload, infix), expected, "{pod} of {workload}");
        }
    }
}
