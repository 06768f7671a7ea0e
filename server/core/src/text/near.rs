//! The real name that a mistyped one was probably meant to be.

/// The first of the nearest `names` within `most_edits`. Case is ignored, and swapping two neighbours is one edit.
pub(crate) fn nearest<'a>(
    typed: &str,
    names: impl IntoIterator<Item = &'a str>,
    most_edits: usize,
) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let names = names.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= most_edits);
    let edits = names.map(|name| (strsim::osa_distance(&typed, &name.to_ascii_lowercase()), name));
    edits.filter(|(edits, _)| *edits <= most_edits).min_by_key(|(edits, _)| *edits).map(|(_, name)| name)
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
}
