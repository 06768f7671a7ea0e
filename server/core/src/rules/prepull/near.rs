//! The node that a mistyped name was probably meant to be.
//!
//! Not strsim, which has to look at every name: among 1,000 nodes, that doubled the cost of a refusal.

const MOST_EDITS: usize = 2;

/// The first of the nearest names within two edits. Swapping two neighbours is one edit.
///
/// `names_after` gives, in order, the names that come after some text.
pub(super) fn nearest<'a, Names: Iterator<Item = &'a str>>(
    typed: &str,
    names_after: impl Fn(&str) -> Names,
) -> Option<&'a str> {
    (1..=MOST_EDITS).find_map(|edits| {
        let (mut names, mut hopeless) = (names_after(""), None);
        while let Some(name) = names.next() {
            // A pool's nodes share most of their names, so one bad start can rule out thousands.
            if let Some(start) = hopeless.take().filter(|start| name.starts_with(start)) {
                names = names_after(name.max(&[start, "\u{10ffff}"].concat()));
                continue;
            }
            match compare(typed.as_bytes(), name.as_bytes(), 0, edits) {
                Ok(()) if name == typed => {}
                Ok(()) => return Some(name),
                Err(read) => hopeless = name.get(..read),
            }
        }
        None
    })
}

/// Whether `edits` turn `typed` into `name[at..]`. If not, the error is how many bytes of `name` settle that,
/// with its end counted as one more.
fn compare(typed: &[u8], name: &[u8], at: usize, edits: usize) -> Result<(), usize> {
    let shared = typed.iter().zip(&name[at..]).take_while(|(a, b)| a == b).count();
    let (typed, at) = (&typed[shared..], at + shared);
    if typed.is_empty() && at == name.len() {
        return Ok(());
    }
    let mut read = at + 1;
    let left = edits.checked_sub(1).ok_or(read)?;
    let is_swap = matches!((typed, &name[at..]), ([a, b, ..], [c, d, ..]) if (a, b) == (d, c));
    // How far a changed, an extra and a missing character move each side on.
    for (of_typed, of_name) in [(1, 1), (1, 0), (0, 1)].into_iter().chain(is_swap.then_some((2, 2))) {
        if of_typed <= typed.len() && at + of_name <= name.len() {
            match compare(&typed[of_typed..], name, at + of_name, left) {
                Ok(()) => return Ok(()),
                Err(further) => read = read.max(further),
            }
        }
    }
    Err(read)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn after<'a>(names: &'a [impl AsRef<str>], text: &str) -> std::vec::IntoIter<&'a str> {
        let later: Vec<_> = names.iter().map(AsRef::as_ref).filter(|name| *name > text).collect();
        later.into_iter()
    }

    #[test]
    fn the_nearest_name_wins() {
        let names = |text: &str| after(&["edge-10", "edge-2", "gateway"], text);
        assert_eq!(nearest("egde-2", names), Some("edge-2"));
        assert_eq!(nearest("gatewya1", names), Some("gateway"));
        assert_eq!(nearest("cloud-1", names), None);
    }

    #[test]
    fn it_agrees_with_a_full_edit_distance() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || (0..random.usize(1..8)).map(|_| random.char('a'..='c')).collect::<String>();
        for round in 0..5000 {
            let (typed, mut names) = (word(), (0..round % 40).map(|_| word()).collect::<Vec<_>>());
            names.sort();
            let distances = names.iter().map(|name| (strsim::osa_distance(&typed, name), name.as_str()));
            let expected =
                distances.filter(|(edits, _)| (1..=MOST_EDITS).contains(edits)).min().map(|best| best.1);
            assert_eq!(nearest(&typed, |text| after(&names, text)), expected, "{typed} in {names:?}");
        }
    }

    #[test]
    fn few_of_a_large_pool_are_looked_at() {
        let names: Vec<_> = (0..5000).map(|number| format!("edge-{number:05}")).collect();
        for (typed, expected) in [("egde-04321", Some("edge-04321")), ("edge-missing", None), ("cloud", None)]
        {
            let seen = Cell::new(0);
            let counted = |text: &str| after(&names, text).inspect(|_| seen.set(seen.get() + 1));
            assert_eq!(nearest(typed, counted), expected);
            assert!(seen.get() < 200, "{typed}: {seen:?}");
        }
    }
}
