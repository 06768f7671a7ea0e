//! The real name that a mistyped one was probably meant to be.

/// The first of the nearest `names` within `most_edits`. Case is ignored, and swapping two neighbours is one edit.
pub(crate) fn nearest<'a>(
    typed: &str,
    names: impl IntoIterator<Item = &'a str>,
    most_edits: usize,
) -> Option<&'a str> {
    let names: Vec<_> =
        names.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= most_edits).collect();
    (1..=most_edits).find_map(|edits| names.iter().copied().find(|name| is_within(edits, typed, name)))
}

/// strsim takes microseconds for two names, and a cluster has thousands. So it gets only the parts that differ,
/// and only if they could be near.
fn is_within(edits: usize, a: &str, b: &str) -> bool {
    let is_same = |(a, b): &(u8, u8)| a.is_ascii() && a.eq_ignore_ascii_case(b);
    let start = a.bytes().zip(b.bytes()).take_while(is_same).count();
    let end = a[start..].bytes().rev().zip(b[start..].bytes().rev()).take_while(is_same).count();
    let (a, b) = (&a[start..a.len() - end], &b[start..b.len() - end]);
    // Upper and lower case share a bit.
    let letters = |text: &str| text.chars().fold(0_u32, |set, c| set | 1 << (u32::from(c) % 32));
    (edits > 1 || a.len().max(b.len()) <= 2)
        && (letters(a) ^ letters(b)).count_ones() as usize <= 2 * edits
        && strsim::osa_distance(&a.to_ascii_lowercase(), &b.to_ascii_lowercase()) <= edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_wins() {
        let near = |typed| nearest(typed, ["edge-10", "edge-2", "gateway"], 2);
        assert_eq!(
            ["egde-2", "gatewya1", "EDGE-2", "édge-2"].map(near),
            ["edge-2", "gateway", "edge-2", "edge-2"].map(Some)
        );
        assert_eq!(near("cloud-1"), None);
    }

    #[test]
    fn it_agrees_with_a_full_edit_distance() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || (0..random.usize(1..8)).map(|_| random.char('a'..='f')).collect::<String>();
        for _ in 0..20_000 {
            let (a, b) = (word(), word());
            let distance = strsim::osa_distance(&a, &b);
            assert!((1..4).all(|edits| is_within(edits, &a, &b) == (distance <= edits)), "{a} {b}");
        }
    }
}
