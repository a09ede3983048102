use super::*;
use crate::event::{Pid, ResourceKind, Span, Work};

const BUFFER: Handle = Handle(0x5000);
const FREE: Op = Op::free(Role::Memory, BUFFER);
const RESET: Op = Op::Reset { device: 0, legacy: false };

fn alloc(address: u64) -> Op {
    Op::Make { kind: ResourceKind::Buffer, handle: Handle(address), bytes: 0x1000, within: Handle::NULL, flags: 0 }
}

fn call(tid: u32, op: Op, result: Code) -> Event {
    Event::new(Pid::new(1), Tid(tid), 20, What::Call { op, result })
}

fn begun(tid: u32, op: Op) -> Event {
    Event { time: 10, span: Span { began: Some(10), ended: None }, ..call(tid, op, Code::NEVER_RETURNED) }
}

/// A sequencer in which thread 1 has begun a call, as record 7.
fn inside(op: Op) -> Sequencer {
    let mut sequencer = Sequencer::default();
    sequencer.begin(7, begun(1, op));
    sequencer
}

fn released(sequencer: &mut Sequencer) -> Vec<Event> {
    let mut out = Vec::new();
    sequencer.release(&mut out);
    out
}

fn whats(sequencer: &mut Sequencer) -> Vec<What> {
    released(sequencer).into_iter().map(|event| event.what).collect()
}

fn good(op: Op) -> What {
    What::Call { op, result: Code::SUCCESS }
}

#[test]
fn an_open_free_holds_up_nothing_and_gets_both_times() {
    let mut sequencer = inside(FREE);
    sequencer.push(call(2, alloc(0x9000), Code::SUCCESS));
    assert_eq!(whats(&mut sequencer), [good(alloc(0x9000))]);
    sequencer.end(Tid(1), 7, 30, Code::SUCCESS);
    let [free] = &released(&mut sequencer)[..] else { panic!() };
    assert_eq!((&free.what, free.span), (&good(FREE), Span { began: Some(10), ended: Some(30) }));
}

#[test]
fn a_slow_free_stays_before_the_allocation_that_reuses_its_address() {
    for address in [0x5000, 0x4800] {
        let mut sequencer = inside(FREE);
        sequencer.push(call(2, alloc(address), Code::SUCCESS));
        assert_eq!(whats(&mut sequencer), [good(FREE), good(alloc(address))]);
        sequencer.end(Tid(1), 7, 9_000_000, Code::SUCCESS);
        assert_eq!(released(&mut sequencer), [Event::new(Pid::new(1), Tid(1), 9_000_000, What::Returned)]);
    }
}

#[test]
fn a_failed_use_comes_after_the_open_free_of_its_buffer() {
    let mut sequencer = inside(FREE);
    let failed = call(2, Op::Use { work: Work::Copy, args: vec![(Role::Memory, BUFFER)] }, Code::INVALID_VALUE);
    sequencer.push(failed.clone());
    assert_eq!(whats(&mut sequencer), []);
    sequencer.end(Tid(1), 7, 30, Code::SUCCESS);
    assert_eq!(whats(&mut sequencer), [good(FREE), failed.what]);
}

#[test]
fn a_free_stays_before_a_later_reset_but_does_not_hold_it_up() {
    for free_ends_first in [true, false] {
        let mut sequencer = inside(FREE);
        sequencer.begin(8, begun(2, RESET));
        if free_ends_first {
            sequencer.end(Tid(1), 7, 30, Code::SUCCESS);
        }
        sequencer.end(Tid(2), 8, 40, Code::SUCCESS);
        assert_eq!(whats(&mut sequencer), [good(FREE), good(RESET)][usize::from(!free_ends_first)..]);
    }
}

#[test]
fn events_wait_for_a_reset_but_not_without_limit() {
    let mut sequencer = inside(RESET);
    sequencer.push(call(2, Op::Pop, Code::SUCCESS));
    assert_eq!(whats(&mut sequencer), []);
    for _ in 1..MOST_WAITING {
        sequencer.push(call(2, Op::Pop, Code::SUCCESS));
    }
    assert_eq!(released(&mut sequencer).len(), MOST_WAITING);
    sequencer.end(Tid(1), 7, 30, Code::SUCCESS);
    assert_eq!(whats(&mut sequencer), [good(RESET)]);
}

#[test]
fn a_call_in_which_the_process_died_never_returned() {
    for dead in [true, false] {
        let mut out = Vec::new();
        inside(RESET).finish(dead, &mut out);
        assert_eq!(out, [begun(1, RESET)][usize::from(!dead)..]);
    }
}
