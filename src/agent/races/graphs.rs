//! What the nodes of each graph name. They are read as the graph is made ready, however it was built.

use super::State;
use super::copies::{Copy3D, Fill, Moved};
use super::habits::{Habits, Launch, Pointer};
use super::kernels::{Arguments, Found};
use crate::calls::NodeSort;
use crate::hash::{Map, mix};
use crate::own_calls::{
    AWAITED_EVENT, CHILD_GRAPH, COPY_NODE, FILL_NODE, GRAPH_NODES, KERNEL_NODE, NODE_TYPE, RECORDED_EVENT, out,
};

// The driver's types of node.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD: u32 = 4;
const WAIT_FOR_EVENT: u32 = 6;
const RECORD_EVENT: u32 = 7;
const WAIT_FOR_SEMAPHORE: u32 = 9;
const MEMORY_OPERATIONS: u32 = 12;

const MOST_NODES: usize = 1 << 18;
const DEEPEST_CHILD: u32 = 8;
/// A kernel's arguments have fewer words than this, so a node's place and a word's make one slot.
const SLOTS_EACH: u32 = 1 << 12;

/// A `CUDA_KERNEL_NODE_PARAMS`. Its first version ends before `kernel`.
#[repr(C)]
#[derive(Default)]
struct KernelNode {
    function: u64,
    grid_block_and_shared: [u32; 7],
    list: u64,
    extra: u64,
    kernel: u64,
    context: u64,
}

pub enum Node {
    Kernel(Found),
    Copy(Moved),
    Awaits(u64),
    Records(u64),
    /// It may wait for a value or a semaphore.
    WaitsUnseen,
    HostFunction,
    Unread,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// By a node's handle, its place in `nodes`.
    places: Map<u64, usize>,
    pub habits: Habits,
}

impl Graph {
    /// All its kernels as one launch.
    pub fn launch(&self) -> Launch {
        let mut pointers = Vec::new();
        let mut scalars = 0;
        for (place, node) in (0u32..).zip(&self.nodes) {
            if let Node::Kernel(found) = node {
                scalars = mix(scalars, found.scalars);
                pointers.extend(found.pointers.iter().map(|it| Pointer { slot: place * SLOTS_EACH + it.slot, ..*it }));
            }
        }
        Launch::new(pointers, scalars)
    }

    /// Whether a replay may wait for the host.
    pub fn may_wait(&self) -> bool {
        self.nodes.iter().any(|node| match node {
            Node::Kernel(found) => found.names_host_memory,
            other => matches!(other, Node::WaitsUnseen | Node::HostFunction),
        })
    }
}

impl State {
    /// # Safety
    /// The driver has just given or accepted these parameters.
    unsafe fn kernel_node(&mut self, node: &KernelNode, epoch: u64) -> Node {
        let handle = if node.function != 0 { node.function } else { node.kernel };
        let arguments = Arguments { list: node.list, extra: node.extra };
        // SAFETY: as the caller promises.
        let mut found = unsafe { self.kernels.learn(handle, epoch).read(arguments, &mut self.memory) };
        found.scalars = node.grid_block_and_shared.iter().fold(found.scalars, |hash, it| mix(hash, u64::from(*it)));
        Node::Kernel(found)
    }

    /// # Safety
    /// `handle` is a node of that type, in a graph that the program is making ready.
    unsafe fn read_node(&mut self, handle: u64, node_type: u32, epoch: u64) -> Node {
        let mut kernel = KernelNode::default();
        let mut copy = Copy3D::default();
        let mut fill = Fill::default();
        let mut event = 0u64;
        // SAFETY: each call is for the node's type, and fills in the structure of that type.
        unsafe {
            match node_type {
                KERNEL if KERNEL_NODE.call([handle, out(&mut kernel)]) == 0 => self.kernel_node(&kernel, epoch),
                COPY if COPY_NODE.call([handle, out(&mut copy)]) == 0 => Node::Copy(copy.moved()),
                FILL if FILL_NODE.call([handle, out(&mut fill)]) == 0 => Node::Copy(fill.moved()),
                WAIT_FOR_EVENT if AWAITED_EVENT.call([handle, out(&mut event)]) == 0 => Node::Awaits(event),
                RECORD_EVENT if RECORDED_EVENT.call([handle, out(&mut event)]) == 0 => Node::Records(event),
                WAIT_FOR_SEMAPHORE | MEMORY_OPERATIONS => Node::WaitsUnseen,
                HOST => Node::HostFunction,
                _ => Node::Unread,
            }
        }
    }

    /// Adds a graph's nodes, and those of its children.
    ///
    /// # Safety
    /// The driver has just accepted `template`.
    unsafe fn read_nodes(&mut self, template: u64, graph: &mut Graph, epoch: u64, depth: u32) {
        let mut count = 0usize;
        // SAFETY: as the caller promises. The first call counts the nodes, and the second has room for so many.
        unsafe {
            if GRAPH_NODES.call([template, 0, out(&mut count)]) != 0 || graph.nodes.len() + count > MOST_NODES {
                return;
            }
            let mut handles = vec![0u64; count];
            if count == 0 || GRAPH_NODES.call([template, out(handles.as_mut_slice()), out(&mut count)]) != 0 {
                return;
            }
            for handle in handles {
                let mut node_type = u32::MAX;
                let mut child = 0u64;
                NODE_TYPE.call([handle, out(&mut node_type)]);
                if node_type == CHILD && depth < DEEPEST_CHILD && CHILD_GRAPH.call([handle, out(&mut child)]) == 0 {
                    self.read_nodes(child, graph, epoch, depth + 1);
                } else {
                    graph.places.insert(handle, graph.nodes.len());
                    graph.nodes.push(self.read_node(handle, node_type, epoch));
                }
            }
        }
    }

    /// Gives a graph the nodes of a template. An update keeps what has been measured, since its kernels' roles stay.
    ///
    /// # Safety
    /// The driver has just accepted both.
    pub(super) unsafe fn read_graph(&mut self, handle: u64, template: u64, is_update: bool, epoch: u64) {
        let old = self.graphs.remove(&handle).filter(|_| is_update);
        let mut graph = Graph::default();
        // SAFETY: as the caller promises.
        unsafe { self.read_nodes(template, &mut graph, epoch, 0) };
        if let Some(old) = old {
            graph.habits = old.habits;
            // Later changes still name the nodes of the first template.
            graph.places = old.places;
        }
        self.graphs.insert(handle, graph);
    }

    /// # Safety
    /// The driver has just accepted `parameters`, which are of this sort, for that node.
    pub(super) unsafe fn set_node(&mut self, handle: u64, node: u64, sort: NodeSort, parameters: u64, epoch: u64) {
        // SAFETY: as the caller promises. Of a kernel's parameters, only as much is copied as their version has.
        let new = unsafe {
            match sort {
                NodeSort::Kernel { has_library_kernel } => {
                    let mut kernel = KernelNode::default();
                    let size = if has_library_kernel {
                        size_of::<KernelNode>()
                    } else {
                        std::mem::offset_of!(KernelNode, kernel)
                    };
                    std::ptr::copy_nonoverlapping(parameters as *const u8, out(&mut kernel) as *mut u8, size);
                    self.kernel_node(&kernel, epoch)
                }
                NodeSort::Copy => Node::Copy((parameters as *const Copy3D).read_unaligned().moved()),
                NodeSort::Fill => Node::Copy((parameters as *const Fill).read_unaligned().moved()),
                NodeSort::Awaits => Node::Awaits(parameters),
                NodeSort::Records => Node::Records(parameters),
                NodeSort::Unread => Node::Unread,
            }
        };
        let Some(graph) = self.graphs.get_mut(&handle) else { return };
        match graph.places.get(&node).and_then(|place| graph.nodes.get_mut(*place)) {
            Some(old) => *old = new,
            // It is a child graph, whose nodes cannot be told from the others any more.
            None => graph.nodes.clear(),
        }
    }
}
