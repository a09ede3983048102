//! What `--races` needs to know of a call, beyond its class and its `Order`.

/// Positions are those of the call's arguments. A copy's or a fill's destination is its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// It launches a kernel, whose arguments are listed here or else packed in `extra`.
    Kernel {
        parameters: u8,
        extra: Option<u8>,
    },
    Replay,
    Copy {
        from: u8,
        bytes: u8,
    },
    /// Its first argument describes a copy of rows, or of layers of rows.
    Copy2D,
    Copy3D,
    /// It sets so many elements of this width. For rows, that is the first row's.
    Fill {
        count: u8,
        width: u8,
    },

    /// Its stream waits for a value or a semaphore, which anybody may set.
    WaitsUnseen,
    /// Its event stands for a whole context's work.
    RecordsAll,
    /// A whole context waits for its event.
    AllWait,
    /// It succeeds only once the events in its second and third arguments have both happened.
    ShowsElapsed,

    // Each of these has a graph that can be replayed as its first argument, or makes one there.
    /// It takes the nodes of the graph in its second argument.
    MakesGraph,
    UpdatesGraph,
    /// It gives the node in its second argument the parameters in its third.
    SetsNode(NodeSort),
    EndsGraph,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeSort {
    /// The first version of a kernel's parameters is the start of the later one.
    Kernel {
        has_library_kernel: bool,
    },
    Copy,
    Fill,
    /// The third argument is the event itself.
    Awaits,
    Records,
    /// What the node does from now on is not read.
    Unread,
}
