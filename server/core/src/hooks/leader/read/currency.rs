//! Whether the cache has caught up with an earlier leader, so that its pods can be counted.

use foldhash::HashMap;

use crate::facts::Query;
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Pod, Resource};
use crate::k8s::selector::Selector;
use crate::text::Duration;

/// A pod that is younger than this may have been made after the list was.
const TIME_TO_LIST: Duration = Duration::from_secs(15);

/// For the namespace of `pod`. `None` if that cannot be told.
///
/// Only a cache that counts on a pod which has been taken is behind. Pods that come and go during the list are no sign
/// of that, and in a large namespace some always do.
pub(crate) fn is_cache_current(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> Option<bool> {
    if plan.is_cache_current {
        return Some(true);
    }
    let (cx, namespace) = (view.cx, &pod.meta.namespace);
    let listed =
        plan.known(cx.facts.list::<Pod>(Query::selected(Resource::Pod, namespace, &Selector::has(HOOKED))))?;
    let listed: HashMap<_, _> = listed.into_iter().map(|live| (&live.meta.uid, live)).collect();
    let is_taken = |pod: &Pod| !pod.is_active() || pod.hold().hook_has_begun() || pod.has_left_replica_set();
    let is_counted_on_in_error = |cached: &Pod| match listed.get(&cached.meta.uid) {
        _ if is_taken(cached) => false,
        Some(live) => is_taken(live),
        None => cached.meta.creation_timestamp.is_none_or(|created| created + TIME_TO_LIST < cx.now),
    };
    plan.is_cache_current = !cx.hooked_pods(Some(namespace)).any(is_counted_on_in_error);
    if !plan.is_cache_current {
        // The watch event that mends it may be for another workload, or be past already.
        plan.recheck_soon();
    }
    Some(plan.is_cache_current)
}
