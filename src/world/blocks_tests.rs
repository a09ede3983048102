//! Which uses of a block that its pool has taken back are stale.

use super::races_tests::Checked;
use crate::event::order::{Access, Naming, OrderNews, Touched};
use crate::event::{CaptureMode, Code, Handle, Op, What};

const BLOCK: u64 = 1 << 32;
const BYTES: u64 = 512;
const GRAPH: u64 = 7;

impl Checked {
    fn hand_out(&mut self, address: u64) {
        self.tell(OrderNews::HandedOut { address, bytes: BYTES });
    }

    fn take_back(&mut self, address: u64) {
        self.tell(OrderNews::TakenBack { address });
    }

    /// Queues work that reads at these addresses, and returns whether that was a stale use.
    fn is_stale(&mut self, graph: u64, naming: Naming, addresses: &[u64]) -> bool {
        let before = self.process().blocks.stale.len();
        let accesses =
            addresses.iter().map(|&address| Access { address, writes: false, naming, extent: None }).collect();
        self.tell(OrderNews::Touched(Touched { stream: self.streams[0], kernel: None, graph, accesses }));
        self.process().blocks.stale.len() > before
    }
}

#[test]
fn a_block_is_stale_from_its_free_until_it_is_handed_out_again() {
    let mut checked = Checked::new();
    checked.hand_out(BLOCK);
    assert!(!checked.is_stale(0, Naming::Whole, &[BLOCK]));
    checked.take_back(BLOCK);
    assert!(checked.is_stale(0, Naming::Whole, &[BLOCK + 8]));
    assert!(!checked.is_stale(0, Naming::Embedded, &[BLOCK]), "it may be left over in the owner's own padding");
    checked.hand_out(BLOCK);
    assert!(!checked.is_stale(0, Naming::Whole, &[BLOCK]));
}

#[test]
fn a_graphs_private_pool_is_healthy() {
    let mut checked = Checked::new();
    let stream = Handle(checked.streams[3].handle);
    checked.apply(What::Call { op: Op::BeginCapture { stream, mode: CaptureMode::Global }, result: Code::SUCCESS });
    checked.hand_out(BLOCK);
    checked.apply(What::Call { op: Op::EndCapture { stream }, result: Code::SUCCESS });
    checked.tell(OrderNews::GraphNames { graph: GRAPH, addresses: vec![BLOCK] });
    checked.take_back(BLOCK);
    assert!(!checked.is_stale(GRAPH, Naming::Whole, &[BLOCK]));
}

#[test]
fn a_replay_after_a_free_is_stale_even_once_the_block_has_a_new_tenant() {
    let mut checked = Checked::new();
    checked.hand_out(BLOCK);
    checked.tell(OrderNews::GraphNames { graph: GRAPH, addresses: vec![BLOCK] });
    assert!(!checked.is_stale(GRAPH, Naming::Whole, &[BLOCK]));
    checked.take_back(BLOCK);
    checked.hand_out(BLOCK);
    assert!(checked.is_stale(GRAPH, Naming::Whole, &[BLOCK]));
    let stale = &checked.process().blocks.stale[0];
    assert!(stale.is_replay && stale.new_tenant.is_some());

    checked.tell(OrderNews::GraphNames { graph: GRAPH, addresses: vec![BLOCK] });
    assert!(!checked.is_stale(GRAPH, Naming::Whole, &[BLOCK]), "a new capture names the new tenant");
}

#[test]
fn a_pointer_one_past_the_end_is_no_use_of_the_next_block() {
    let mut checked = Checked::new();
    checked.hand_out(BLOCK);
    checked.hand_out(BLOCK + BYTES);
    checked.take_back(BLOCK + BYTES);
    assert!(!checked.is_stale(0, Naming::Whole, &[BLOCK, BLOCK + BYTES]));
    assert!(checked.is_stale(0, Naming::Whole, &[BLOCK + BYTES]));
}
