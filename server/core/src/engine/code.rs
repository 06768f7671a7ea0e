//! The codes of findings and Events. They are a public contract: add one, never rename one.

use serde::Serialize;
use strum::{Display, EnumIter, EnumMessage, EnumString, IntoStaticStr};

/// What was found. The doc comment and `message` are its meaning and remedy in `docs/codes.md`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumIter,
    EnumMessage,
    EnumString,
    IntoStaticStr,
)]
pub enum Code {
    /// A fact could not be read from the API server, so the check was not made.
    #[strum(message = "Try again. If it lasts, check Holdfast's log, its RBAC and the API server.")]
    LookupFailed,
    /// A hold could not be recorded on the pod, or its grace period could not be shortened after its hook.
    #[strum(message = "Try again. If it lasts, look for another webhook that refuses pod updates.")]
    WriteFailed,
    /// An object has a field of the wrong type.
    #[strum(message = "Correct the field that the message names.")]
    MalformedObject,
    /// `check`: a file or one of its objects cannot be read.
    #[strum(message = "Correct the line that the message names, or leave the file out with `--exclude`.")]
    InvalidManifest,
    /// `check`: a map has the same key twice. As with kubectl, the last one counts.
    #[strum(message = "Remove one of them.")]
    RepeatedKey,
    /// `check`: a kind that Holdfast knows is written under another API group, so no rule judges it.
    #[strum(message = "Write the `apiVersion` that the message names.")]
    WrongApiGroup,

    /// A job names a node that does not exist.
    #[strum(message = "Correct or remove the name.")]
    NodeNotFound,
    /// A KubeEdge job names a node that is not an edge node.
    #[strum(message = "Remove the name, or label the node `node-role.kubernetes.io/edge=` (no value).")]
    NodeNotEdge,
    /// A job names a node that is not Ready.
    #[strum(message = "Wait for the node, or remove its name.")]
    NodeNotReady,
    /// A job names a node twice.
    #[strum(message = "Keep one entry.")]
    DuplicateNode,
    /// A job picks its nodes in two ways at once.
    #[strum(message = "Keep either the names or the selector.")]
    ConflictingTargets,
    /// A KubeEdge job has neither names nor a selector.
    #[strum(message = "Set `nodeNames` or `labelSelector`.")]
    NoTargets,
    /// A Kruise job has `names: []`, which Kruise reads as every node.
    #[strum(message = "Name the nodes, or leave out `selector` if you mean all of them.")]
    EmptyNodeNames,
    /// A job's selector is malformed.
    #[strum(message = "Correct the term that the message names.")]
    InvalidSelector,
    /// A job's image is not an image reference.
    #[strum(message = "Write it as `registry/name:tag` or `registry/name@sha256:…`.")]
    InvalidImage,
    /// A job has no image to pull.
    #[strum(message = "Add an image.")]
    NoImages,
    /// A job's `failureTolerate` is not a number from 0 to 1.
    #[strum(message = "Write a share, such as `\"0.1\"`.")]
    InvalidFailureTolerate,
    /// A job's selector matches no node.
    #[strum(message = "Compare it with `kubectl get nodes --show-labels`.")]
    SelectorMatchesNothing,
    /// A KubeEdge job's selector takes in nodes that are not edge nodes or not Ready.
    #[strum(message = "Narrow the selector, or raise `failureTolerate`.")]
    UnusableNodes,
    /// A Kruise job names or selects a node labelled `type=virtual-kubelet`, which Kruise skips.
    #[strum(message = "Remove the name, or narrow the selector.")]
    VirtualNode,
    /// A KubeEdge job's `imageSecrets` is not the namespace and name of one Secret.
    #[strum(message = "Write it as `namespace/name`.")]
    InvalidImageSecret,
    /// A KubeEdge job's `checkItems` has a check that KubeEdge does not know.
    #[strum(message = "Write `cpu`, `mem` or `disk`.")]
    UnknownCheckItem,

    /// `holdfast.dev/pre-delete` names a profile that the config does not have.
    #[strum(message = "Name one of `preDelete.profiles`, or `disabled`.")]
    UnknownProfile,
    /// `holdfast.dev/pre-delete` names a profile whose `namespaceSelector` leaves the namespace out.
    #[strum(message = "Name a profile that the message lists, or ask the administrator for this one.")]
    ProfileNotAllowed,
    /// `holdfast.dev/pre-delete-overrides` cannot be read, or asks for too much.
    #[strum(message = "Correct the field that the message names.")]
    InvalidOverrides,
    /// A hook has a field that does not fit its workload's kind, such as `replaceFirst` on a StatefulSet.
    #[strum(message = "Use another profile, or set the field to `null` in the overrides.")]
    FieldNotForKind,
    /// A hook names a port that the pod does not declare, so its call fails. A request that brings this about is refused.
    #[strum(message = "Add the port to a container's `ports`, or correct `http.port`.")]
    UndeclaredPort,
    /// A hook's command is for a container that the pod lacks.
    #[strum(message = "Name one of the pod's containers, or leave `container` out.")]
    UnknownContainer,
    /// Event on the workload: its hook's port takes no connection, or Holdfast has no right to run its command.
    #[strum(message = "Open the port to Holdfast, or run the `kubectl` line that the Event quotes.")]
    HookUnreachable,
    /// A hook's `delay` uses up its `timeout`, so it always ends at its deadline.
    #[strum(message = "Shorten `delay` or raise `timeout`.")]
    DelayExceedsTimeout,
    /// Under `Recreate`, a hook's `timeout` is no shorter than `progressDeadlineSeconds`, so a slow hook fails the rollout.
    #[strum(message = "Raise `progressDeadlineSeconds`, or shorten `timeout`.")]
    TimeoutExceedsProgressDeadline,
    /// A hook with `onDrain` has `dependents` that no drain removes, so each drain waits its whole `timeout`.
    #[strum(message = "Narrow `dependents`, or use `onDrain: last` in its place.")]
    DependentsNeverLeave,
    /// A workload has opted in, but it or some of its pods lack the hook.
    #[strum(message = "The leader repairs this in seconds. If it lasts, check that Holdfast is running.")]
    HookMissing,
    /// Pods that are older than their hook have no readiness gate, so `markPodNotReady` cannot work on them.
    #[strum(message = "None needed once they are replaced. Until then they stay in their Services.")]
    GateMissing,
    /// The kubelet cannot make the hook's request, so pods do not get it as their `preStop`, and only a hold runs it.
    #[strum(
        message = "Use `GET` with plain header names, or `exec`. `preStop: false` accepts that there is none."
    )]
    NoPreStop,
    /// Pods that are older than their hook, or were made while Holdfast was down, do not have it as their `preStop`.
    #[strum(message = "None needed once they are replaced. Until then only a hold runs their hook.")]
    PreStopMissing,
    /// Pods keep the `preStop` that an earlier hook gave them, since a pod's `preStop` cannot be changed.
    #[strum(
        message = "None needed once they are replaced. The kubelet runs the old one as each of them goes."
    )]
    StalePreStop,
    /// Pods behind AWS's or GKE's load balancer get no `preStop` sleep, as a call or their own `preStop` has its place.
    #[strum(
        message = "Have the pod serve for the hook's `delay` once it is terminating, in the way that the message names."
    )]
    PreStopTaken,
    /// Taking the pod out of its Services would leave one of them with no ready endpoint, so the gate stays open.
    #[strum(
        message = "Roll with `maxSurge`, and add a `preStop` sleep for the load balancer's health check."
    )]
    GateWouldDropTraffic,
    /// The pod's preDelete hook has to end before the pod may go, or a hook has left it unready and its rollout
    /// has no room for it.
    #[strum(message = "Ask again, or use `holdfast delete`. `holdfast.dev/hooked=false` skips the hook.")]
    PodHeld,
    /// Event: a removal was asked for, and its hook waits for a turn or for room in its rollout.
    #[strum(message = "None needed.")]
    DeleteRequested,
    /// Event: the hook is not started, because the removal would be refused after it.
    #[strum(message = "Deal with the PodDisruptionBudget or the webhook that the message names.")]
    RemovalBlocked,
    /// Event: the pod has been taken from its ReplicaSet, which now makes its replacement.
    #[strum(message = "None needed.")]
    ReplacementRequested,
    /// `replaceFirst` is skipped, because the replacement could not run beside the pod.
    #[strum(message = "Use `RollingUpdate` and claims that several nodes can mount, or drop `replaceFirst`.")]
    ReplacementSkipped,
    /// Event: the replacement was not available within the hook's `timeout`, and the removal goes on without it.
    #[strum(message = "Find out why it did not start: anti-affinity, a quota or a lack of nodes.")]
    ReplacementGivenUp,
    /// Event: the hook has started.
    #[strum(message = "None needed.")]
    HookStarted,
    /// Event: the hook waits for its dependents or its handlers, or its call or its `cancel` has begun to fail.
    #[strum(message = "None needed.")]
    HookWaiting,
    /// Event: the hook is done.
    #[strum(message = "None needed.")]
    HookFinished,
    /// Event: the hook reached its deadline, and the removal goes ahead.
    #[strum(message = "Find out why the step that the message names did not end, or raise `timeout`.")]
    HookTimedOut,
    /// Event: the hook's call failed on a container that was not ready, or on a pod that is older than its port. The
    /// removal goes ahead.
    #[strum(message = "None needed for a broken version, or for a pod that is older than its hook.")]
    HookFailed,
    /// Event: the hook's other steps are done, and the kubelet makes its call as the pod's `preStop`. The pod is on an edge
    /// node, or Holdfast has had no route to it or no right to exec for 10 s.
    #[strum(
        message = "None needed at the edge. Elsewhere let Holdfast reach the pod, or give it the right to exec."
    )]
    HookLeftToKubelet,
    /// Event: the hook's container has exited, restarted or never started, or its node is down. The removal goes ahead.
    #[strum(
        message = "None needed if the program exits once it has drained. Otherwise find out why it stopped."
    )]
    HookCutShort,
    /// The hook is past its deadline, and `onTimeout: hold` keeps the pod.
    #[strum(message = "Finish the step, or use `holdfast delete --now` or `holdfast cancel`.")]
    HookOverdue,
    /// Event: Holdfast removed the pod, as its caller did not come back or the pod could not stay.
    #[strum(message = "None needed.")]
    PodDeleted,
    /// Event: the hold is withdrawn. The pod returns to service, after its `cancel` if it has had its call.
    #[strum(message = "None needed.")]
    HoldCancelled,
    /// Event: the removal was withdrawn, but the pod has no way back into service. It is replaced after its hook.
    #[strum(message = "Give the hook a `cancel`. `holdfast cancel` keeps this pod as it is.")]
    PodCannotStay,
    /// Event: the pod's `cancel` did not succeed. The pod is replaced, unless `holdfast cancel` has kept it.
    #[strum(message = "Mend the `cancel`. If the pod was kept, check that it takes work again.")]
    CancelFailed,
    /// Event: the turn or the removal did not come within `abandonAfter`, and the pod is back in service.
    #[strum(message = "Ask again with a caller that retries, such as `holdfast delete`.")]
    HoldAbandoned,
    /// A pod's hold is damaged or from a newer Holdfast, and is dropped.
    #[strum(message = "Ask for the removal again.")]
    HoldUnreadable,
    /// The API server refuses Holdfast's writes to the pod, so its removal is admitted with no hook.
    #[strum(message = "Let Holdfast's account update pods: see the cause that the message quotes.")]
    HoldNotRecorded,
    /// Event on the workload: one of its pods went with its hook not run, or cut short.
    #[strum(
        message = "Deal with the cause that the message names. If Holdfast was down, give the profile `failurePolicy: Fail`."
    )]
    HookSkipped,

    /// A drain waits until the hooks of the node's DaemonSet pods have ended.
    #[strum(
        message = "Wait. `holdfast status --node` shows them, and `holdfast.dev/release-at` ends the wait."
    )]
    DrainHeld,
    /// Event: a hook with `onDrain: last` starts with other pods still on the node. The next drain runs it again.
    #[strum(message = "Add pods that the drain leaves out to `preDelete.drainSkips`, or raise `timeout`.")]
    DrainOrderLost,
    /// Event on the node: it has a marker pod, whose eviction starts its DaemonSets' hooks.
    #[strum(message = "None needed.")]
    MarkerCreated,
    /// The marker pod could not be made, so a drain of the node does not wait for its DaemonSets' hooks.
    #[strum(message = "Deal with the cause that the message quotes, and drain once the marker is there.")]
    MarkerNotCreated,
    /// Event on the node: a protected pod blocks its drain.
    #[strum(
        message = "Ask the pod's owner, or remove its label. `holdfast.dev/release-at=now` on the node also ends the wait for hooks."
    )]
    DrainBlocked,
    /// `holdfast.dev/release-at` is neither a time nor `now`.
    #[strum(message = "Write `now`, or a time such as `2030-01-31T18:00:00Z`.")]
    InvalidReleaseAt,
    /// A node is taken out of service with its `holdfast.dev/release-at` already past.
    #[strum(message = "If that is left from an earlier drain, remove the annotation.")]
    NodeReleased,

    /// The pod is protected by its label.
    #[strum(message = "Wait, or remove the label `holdfast.dev/protect`.")]
    PodProtected,
    /// `holdfast.dev/protect` is neither `true` nor `false`, and so protects.
    #[strum(message = "Write `\"true\"` or `\"false\"`.")]
    InvalidProtectLabel,
    /// `holdfast.dev/protect-until` is not a time, so the pod stays protected.
    #[strum(message = "Write a time such as `2030-01-31T18:00:00Z`.")]
    InvalidProtectUntil,
    /// A pod is labelled as protected, but its time has run out. Also an Event, when `protect.maxBlock` ends it.
    #[strum(
        message = "Move `holdfast.dev/protect-until`. If `protect.maxDuration` ended it, replace the pod or raise that."
    )]
    ProtectionExpired,
    /// Event on its controller, or else on the pod: a protected pod went with its node.
    #[strum(message = "Annotate such nodes `cluster-autoscaler.kubernetes.io/scale-down-disabled=true`.")]
    ProtectedPodLost,

    /// An Argo agent has unfinished tasks, which its replacement would run again.
    #[strum(message = "Wait, terminate the workflow, or label the pod `holdfast.dev/protect=false`.")]
    AgentBusy,
    /// An Argo exit handler is running.
    #[strum(message = "Wait, terminate the workflow, or label the pod `holdfast.dev/protect=false`.")]
    ExitHandlerRunning,

    /// A pod needs node labels that its node lacks or would lose, so the kubelet's next restart kills it.
    #[strum(message = "Keep or restore the label, or cordon the node and move the pod.")]
    PodDoomed,

    /// A pod is permanently stuck, and deleting it fixes that.
    #[strum(message = "Delete the pod, or set `orphans.mode: enforce`.")]
    OrphanedPod,
    /// Event: Holdfast deleted an orphaned pod.
    #[strum(message = "None needed.")]
    OrphanDeleted,
    /// A pod is stuck on a claim, and deleting the pod would not fix that.
    #[strum(message = "Create or replace the claim that the message names.")]
    PodStuck,

    /// A label or an annotation looks like one of Holdfast's, but is not.
    #[strum(message = "Write the key that the warning names.")]
    UnknownKey,
    /// One of Holdfast's keys is where Holdfast does not read it.
    #[strum(message = "Move it to the place that the warning names.")]
    MisplacedKey,
    /// One of Holdfast's keys is in the right place, but does nothing there.
    #[strum(message = "Make the change that the warning names, or remove the key.")]
    KeyHasNoEffect,

    /// `explain`: a PodDisruptionBudget has no room for the eviction, or the pod has more than one budget.
    #[strum(
        message = "Wait for its other pods to be Ready, add replicas, loosen the budget, or give its hook `replaceFirst`."
    )]
    BudgetFull,
    /// `explain`: nothing would replace the pod, so `kubectl drain` stops before it evicts any.
    #[strum(message = "Move the pod yourself, or drain with `--force`.")]
    PodUnmanaged,
    /// `explain`: the pod has an emptyDir volume, so `kubectl drain` stops before it evicts any.
    #[strum(message = "Save the data, and drain with `--delete-emptydir-data`.")]
    PodHasLocalData,
    /// `explain`: a finalizer, or a node that is not Ready, keeps a removed pod from going.
    #[strum(message = "Bring back the kubelet, or the controller behind the finalizer.")]
    PodLingers,
    /// `explain`: the pod has a hook, but `kubectl drain` skips DaemonSet pods.
    #[strum(message = "If the hook has to run before the node goes, give it `onDrain`.")]
    HookNotStarted,
    /// `explain`: the drain would evict Holdfast, which has no other node to run on.
    #[strum(message = "Install Holdfast with `examples/values/single-node.yaml`.")]
    NoOtherNode,
    /// `explain` and `audit`: no replica answers, so no hook runs and removals that fail closed have to wait.
    #[strum(message = "Start Holdfast again, or use the override that the message names.")]
    HoldfastDown,
    /// The answer to the dry run of `helm test`, which shows that the API server reaches Holdfast.
    #[strum(message = "Nothing.")]
    HoldfastReached,
    /// `explain`: no replica answers and the removal fails open, so the pod would go without its hook or its protection.
    #[strum(message = "Start Holdfast again before you remove the pod.")]
    PodUnguarded,
}
