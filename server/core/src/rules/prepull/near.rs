//! The real name that a mistyped one was probably meant to be.

const MOST_EDITS: usize = 2;

/// The first of the nearest `names` within two edits. Swapping two neighbours is one edit.
pub(super) fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut best = None;
    for name in names.filter(|name| *name != typed) {
        if best.is_none() && is_within(typed.as_bytes(), name.as_bytes(), MOST_EDITS) {
            best = Some(name);
        }
        if best.is_some() && is_within(typed.as_bytes(), name.as_bytes(), 1) {
            return Some(name);
        }
    }
    best
}

/// A full edit distance would fill a table for each of thousands of nodes. This gives up at the third edit.
fn is_within(a: &[u8], b: &[u8], edits: usize) -> bool {
    if a.len().abs_diff(b.len()) > edits {
        return false;
    }
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[shared..], &b[shared..]);
    let ([a_first, a_rest @ ..], [b_first, b_rest @ ..]) = (a, b) else {
        return true;
    };
    let Some(left) = edits.checked_sub(1) else {
        return false;
    };
    let is_swap = a_rest.first() == Some(b_first) && b_rest.first() == Some(a_first);
    is_within(a_rest, b_rest, left)
        || is_within(a_rest, b, left)
        || is_within(a, b_rest, left)
        || (is_swap && is_within(&a_rest[1..], &b_rest[1..], left))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_wins() {
        let names = || ["edge-10", "edge-2", "gateway"].into_iter();
        assert_eq!(nearest("egde-2", names()), Some("edge-2"));
        assert_eq!(nearest("gatewya1", names()), Some("gateway"));
        assert_eq!(nearest("cloud-1", names()), None);
    }

    #[test]
    fn it_agrees_with_a_full_edit_distance() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || (0..random.usize(..7)).map(|_| random.char('a'..='c')).collect::<String>();
        for _ in 0..20_000 {
            let (a, b) = (word(), word());
            for edits in 1..=MOST_EDITS {
                let expected = strsim::osa_distance(&a, &b) <= edits;
                assert_eq!(is_within(a.as_bytes(), b.as_bytes(), edits), expected, "{a} {b} {edits}");
            }
        }
    }
}
