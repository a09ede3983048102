// Lets a test program know that its threads are waiting inside the driver, which they cannot say themselves.
#pragma once

// The calling thread will count as a waiter from the next time that the driver makes it wait.
void standin_will_wait(void);
// Returns once there have been this many waiters.
void standin_await_waiters(int count);
// Starts a thread that prints "ready" once there have been this many waiters.
void standin_ready_after_waiters(int count);
