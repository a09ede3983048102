//! Which calls wait for what, as measured beside a neighbour's running kernel.

use super::{Arg, Class, ResourceKind, Role, Row, Work};

/// A call's part in the order of work, where its class does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It waits for every stream of the context.
    Drains,
    /// The same, and it holds the context's lock meanwhile.
    DrainsWithLock,
    /// NVIDIA's header lets it block, and does not say on what.
    MayBlock,
    QueuesHostFunction,
    /// It queues something that is no kernel, copy or host function, such as a prefetch or a wait for a value.
    Queues,
    /// Its success shows that nothing is left to wait for on its stream, or before its event.
    ShowsFinished,
    /// The same for a copy, if one of its ends is in the host's memory.
    ShowsFinishedWithHost,
}

/// The work that a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    /// That on its stream, or the default one, and what that stream is ordered after.
    Stream,
    /// What its event was recorded after.
    Event,
    Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
pub enum StreamSort {
    /// It is older than an attach.
    Unknown,
    /// The context's own, which waits for every blocking stream, and they for it.
    Default,
    Blocking,
    NonBlocking,
}

impl StreamSort {
    pub const ALL: [StreamSort; 4] = [Self::Unknown, Self::Default, Self::Blocking, Self::NonBlocking];
}

/// Whether a capture is over after a call to end it has given this result. It is also over if it was invalidated, had
/// an unjoined stream or was ended by the wrong thread. After any other refusal it goes on.
pub fn ends_capture(result: u32) -> bool {
    matches!(result, 0 | 901 | 904 | 908)
}

impl Row {
    pub fn reach(&self) -> Reach {
        match (self.class, self.order) {
            (_, Some(Order::Drains | Order::DrainsWithLock)) => Reach::Context,
            (Class::Use(Work::Sync), _) if self.args.contains(&Arg::Takes(Role::Event)) => Reach::Event,
            (Class::Use(Work::Sync), _) if self.args.contains(&Arg::Takes(Role::Stream)) => Reach::Stream,
            (Class::Use(Work::Sync), _) => Reach::Context,
            (Class::Use(Work::Copy), _) => Reach::Stream,
            _ => Reach::Nothing,
        }
    }

    /// Whether the time that it lasts counts as time waited. Any call may block, but starting CUDA and making a
    /// context always take long, and wait for nobody.
    pub fn can_be_kept_waiting(&self) -> bool {
        !matches!(self.class, Class::Init | Class::Retain | Class::Create | Class::GreenCreate)
    }

    /// Whether it waits while another thread's call holds the context's lock.
    pub fn needs_lock(&self) -> bool {
        use ResourceKind::{Buffer, Function, Module, Pitched, Stream};
        self.order == Some(Order::DrainsWithLock)
            || matches!(
                self.class,
                Class::Use(Work::Launch | Work::Copy)
                    | Class::Make(Buffer | Pitched | Module | Function | Stream)
                    | Class::Free(Role::Module | Role::Event)
            )
    }
}
