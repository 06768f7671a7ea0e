//! A node's markers: adding one that its cordon missed, and removing those that have no more use.

use super::output::Plan;
use crate::engine::{Context, Effect, Write};
use crate::facts::{Unknown, WatchKind};
use crate::hooks::drain;
use crate::k8s::object::{Key, Node, Pod};
use crate::text::Duration;

/// A marker is made before its node's cordon is stored, which can take the longest timeout of a webhook.
const TIME_TO_CORDON: Duration = Duration::from_secs(35);
/// A drainer that lists again must find the node empty once it has got past a marker.
const PAUSE_BEFORE_ANOTHER: Duration = Duration::from_secs(60);

pub(super) fn plan(key: &Key, cx: Context<'_>, plan: &mut Plan) -> Result<(), Unknown> {
    let markers: Vec<_> = drain::markers(&key.name, cx).collect();
    let node = if markers.is_empty() { cx.facts.cached::<Node>(key) } else { cx.node_in_a_drain(&key.name)? };
    let memory = &mut plan.memory;
    let Some(node) = node.filter(|node| node.is_out_of_service()) else {
        memory.marker_left_at = None;
        memory.markers.retain(|uid| markers.iter().any(|marker| marker.meta.uid == *uid));
        for marker in markers {
            let cordoned_by = marker.meta.creation_timestamp.map(|made| made + TIME_TO_CORDON);
            let is_spent = node.is_none() || plan.memory.markers.contains(&marker.meta.uid);
            let delete = Effect::new(marker.target(), Write::Delete);
            plan.effects.extend((is_spent || cordoned_by <= Some(cx.now)).then_some(delete));
            plan.recheck_by(cordoned_by);
        }
        return Ok(());
    };
    let uids = markers.iter().map(|marker| marker.meta.uid.clone()).collect();
    let before = std::mem::replace(&mut memory.markers, uids);
    if !markers.is_empty() {
        return Ok(());
    } else if !before.is_empty() {
        memory.marker_left_at = Some(cx.now);
    }
    let earliest = memory.marker_left_at.map(|left| left + PAUSE_BEFORE_ANOTHER);
    plan.recheck_by(earliest);
    if earliest <= Some(cx.now) && drain::needs_marker(node, cx) {
        let namespace = cx.identity.namespace.as_deref().unwrap_or_default();
        let stored = cx.facts.list::<Pod>(WatchKind::Markers.query().in_namespace(namespace))?;
        let is_here = |marker: &&Pod| marker.node_name() == key.name && drain::is_in_place(marker);
        plan.effects.extend((!stored.iter().any(is_here)).then(|| drain::create_marker(node)));
    }
    Ok(())
}
