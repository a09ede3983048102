//! What NVIDIA's header says of queued work, pools and captures, on the stand-in driver.

use crate::support::*;
use serde_json::{Value, json};

const NEIGHBOUR: &str = "void run(void *kernel, void *stream, int milliseconds) {
                           volatile int code = cuLaunchKernel(kernel, milliseconds, 1, 1, 1, 1, 1, 0, stream, 0, 0);
                         }
                         void *allocate(void) { void *p; cuMemAlloc_v2(&p, 64); return p; }";

/// Runs `body` with a kernel `sleep` that `run` launches as another owner, a `buffer`, and two non-blocking streams.
fn report(body: &str) -> Value {
    let scratch = Scratch::new();
    let neighbour = scratch.library("libneighbour.so", NEIGHBOUR, &[]);
    let code = format!(
        "void run(void *, void *, int), *allocate(void), *own, *side, *buffer, *sleeper, *event, *other;
         char host[8];
         int main() {{
           UP; sleeper = load(\"sleep\"); cuMemAlloc_v2(&buffer, 64); cuEventCreate(&event, 0);
           cuStreamCreate(&own, 1); cuStreamCreate(&side, 1);
           {body}
         }}"
    );
    watched(&[&scratch.program("app", &code, &[&neighbour])]).1
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

/// The call of the longest wait, and those that it was behind.
fn longest(report: &Value) -> Vec<&str> {
    let wait = &report["processes"][0]["waited"]["longest"][0];
    let behind = wait["behind"].as_array().unwrap_or_else(|| panic!("{report:#}"));
    [wait].into_iter().chain(behind).map(|call| call["call"].as_str().unwrap()).collect()
}

#[test]
fn a_copy_of_ones_own_memory_is_stalled_and_one_of_the_neighbours_result_is_not() {
    let own = report("run(sleeper, 0, 400); cuMemcpyDtoHAsync_v2(host, buffer, 8, 0);");
    assert_eq!(
        (kinds(&own), &own["findings"][0]["cause"]["owner"]),
        (vec!["stalled-by-neighbour"], &json!("libneighbour.so"))
    );
    let handed_over = report("other = allocate(); run(sleeper, 0, 400); cuMemcpyDtoHAsync_v2(host, other, 8, 0);");
    assert!(kinds(&handed_over).is_empty());
}

#[test]
fn a_first_launch_that_waits_for_a_neighbour_holds_other_threads_up() {
    let found = report(
        "static volatile int is_copying;
         void *copier(void *unused) { UP; while (!other) cuMemsetD8Async(buffer, 0, 8, own), is_copying = 1, usleep(5000); }
         void *lazy = load(\"lazy\"); pthread_t thread; pthread_create(&thread, 0, copier, 0); while (!is_copying) {}
         run(sleeper, side, 900); launch(lazy); other = lazy; pthread_join(thread, 0);",
    );
    let stall = &found["findings"][0];
    assert_eq!(
        json!([stall["cause"]["owner"], stall["failed"]["call"], stall["also_waited"][0]["call"]]),
        json!(["libneighbour.so", "cuMemsetD8Async", "cuLaunchKernel"])
    );
    assert!(stall["fix"].as_str().unwrap().contains("first launch"));
}

#[test]
fn any_work_of_ones_own_keeps_a_neighbour_from_being_accused() {
    let found = report("run(sleeper, side, 1); cuStreamWaitValue32_v2(own, buffer, 400, 0); cuMemFree_v2(buffer);");
    assert!(kinds(&found).is_empty() && longest(&found).contains(&"cuStreamWaitValue32_v2"), "{found:#}");
}

#[test]
fn a_sync_of_the_primary_is_behind_its_green_contexts_work_and_finishes_that() {
    let green = "void *green, *stream; cuGreenCtxCreate(&green, 0, 0, 0); cuGreenCtxStreamCreate(&stream, green, 1, 0);
                 run(sleeper, stream, 150); cuCtxSynchronize();";
    assert_eq!(longest(&report(green)), ["cuCtxSynchronize", "cuLaunchKernel"]);
    let later = report(&format!("{green} cuStreamWaitValue32_v2(own, buffer, 600, 0); cuCtxSynchronize();"));
    assert_eq!(longest(&later), ["cuCtxSynchronize", "cuStreamWaitValue32_v2"]);
}

#[test]
fn time_in_any_call_that_blocks_is_time_waited() {
    for (call, arguments) in [("cuCtxSetLimit", "0, 1"), ("cuCtxSetCacheConfig", "1")] {
        let found = report(&format!("run(sleeper, side, 200); {call}({arguments});"));
        let site = &found["processes"][0]["waited"]["sites"][0];
        assert!(site["call"] == call && site["line"].is_number(), "{site}");
    }
}

#[test]
fn a_copy_finishes_earlier_work_unless_it_stays_on_the_device() {
    let behind = |ends: &str| {
        let found = report(&format!(
            "run(sleeper, 0, 0); cuMemcpy({ends}, 8); cuStreamWaitValue32_v2(own, buffer, 200, 0); cuCtxSynchronize();"
        ));
        longest(&found).contains(&"cuLaunchKernel")
    };
    assert_eq!([behind("host, buffer"), behind("buffer, host"), behind("buffer, buffer")], [false, false, true]);
}

#[test]
fn the_end_of_a_capture_forgets_its_work_and_keeps_what_came_before() {
    let found = report(
        "cuStreamWaitValue32_v2(own, buffer, 300, 0);
         cuStreamBeginCapture_v2(own, 0); run(sleeper, own, 0);
         cuEventRecord(event, own); cuStreamWaitEvent(side, event, 0); run(sleeper, side, 0);
         cuEventRecord(event, side); cuStreamWaitEvent(own, event, 0); cuStreamEndCapture(own, &other);
         cuCtxSynchronize();",
    );
    assert_eq!(longest(&found), ["cuCtxSynchronize", "cuStreamWaitValue32_v2"]);
}

#[test]
fn an_external_event_draws_no_stream_into_a_capture() {
    let found = report(
        "cuStreamBeginCapture_v2(own, 0); cuEventRecordWithFlags(event, own, 1); cuStreamWaitEvent(side, event, 0);",
    );
    assert_eq!(found["processes"][0]["captures"][0]["streams"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stream_that_is_never_joined_back_is_told_to_join() {
    let found = report(
        "cuStreamBeginCapture_v2(own, 0); cuEventRecord(event, own); cuStreamWaitEvent(side, event, 0);  // draws in
         for (int turn = 0; turn < 2; turn++) {
           run(sleeper, side, 0);
           if (!turn) cuEventRecord(event, side), cuStreamWaitEvent(own, event, 0);
         }
         cuStreamEndCapture(own, &other);",
    );
    let broken = faults(&found)[0];
    assert!(
        blames(broken, "cuStreamWaitEvent(side") && broken["fix"].as_str().unwrap().contains("wait_stream"),
        "{broken:#}"
    );
}

#[test]
fn a_pools_memory_is_charged_to_where_the_pool_is() {
    let found = report(
        "void *pool, *second; int host_location[2] = {2, 0};
         cuDeviceGetDefaultMemPool(&pool, 1); cuMemAllocFromPoolAsync(&other, 32 << 20, pool, own);
         cuMemGetDefaultMemPool(&pool, host_location, 1); cuMemAllocFromPoolAsync(&other, 96 << 20, pool, own);
         cuDevicePrimaryCtxRetain(&second, 1); cuCtxPushCurrent_v2(second); cuStreamCreate(&side, 1); cuCtxPopCurrent_v2(0);
         cuMemAllocAsync(&other, 64 << 20, side);",
    );
    let memory = &found["processes"][0]["memory"];
    let sites =
        Value::from_iter(memory["sites"].as_array().unwrap().iter().map(|site| json!([site["device"], site["bytes"]])));
    assert_eq!((sites, &memory["pinned"]), (json!([[1, 64 << 20], [1, 32 << 20], [0, 64]]), &json!({"app": 96 << 20})));
}

#[test]
fn a_failure_that_only_clean_up_follows_counts_if_the_program_then_fails() {
    let fails =
        "float time; cuCtxCreate_v2(&other, 0, 0); void *second; cuEventCreate(&second, 0); cuCtxPopCurrent_v2(0);
                 cuEventElapsedTime(&time, event, second); cuEventDestroy_v2(second); cuCtxDestroy_v2(other);";
    assert_eq!(report(&format!("{fails} return 1;"))["findings"][0]["failed"]["call"], "cuEventElapsedTime");
    for ending in ["return 0;", "launch(sleeper); return 1;"] {
        assert!(kinds(&report(&format!("{fails} {ending}"))).is_empty(), "{ending}");
    }
}
