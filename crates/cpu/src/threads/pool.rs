//! A thread pool that spawns no threads, since in a browser only JavaScript can start workers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// One thread, the *owner*, calls [`Pool::run`]. Others become *helpers* by calling [`Pool::help`], and join in.
///
/// The owner never waits for a helper to arrive, only for those that did to leave. So a helper that is asleep or
/// descheduled delays nothing: the others take its share.
#[derive(Default)]
pub struct Pool {
    helpers: AtomicUsize,
    expected_threads: AtomicUsize,
    observer: OnceLock<fn()>,
    /// Points to the owner's [`Work`] while helpers may join it, and is null otherwise.
    work: AtomicPtr<()>,
    /// Counts the calls of [`Pool::run`], so that helpers notice new work.
    epoch: AtomicU32,
    stopped: AtomicBool,
    /// How many helpers may be using `work`.
    busy: OwnCacheLine<AtomicUsize>,
    posted: OwnCacheLine<Signal>,
    left: OwnCacheLine<Signal>,
}

/// Writing to such a value does not disturb the threads that spin on its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine<T>(T);

impl Pool {
    /// Counts the owner and the helpers that have arrived so far.
    pub fn threads(&self) -> usize {
        if self.stopped.load(SeqCst) { 1 } else { 1 + self.helpers.load(SeqCst) }
    }

    /// Says how many threads there will be, for choices that cannot wait for the helpers.
    pub fn expect_threads(&self, count: usize) {
        self.expected_threads.store(count, SeqCst);
    }

    pub fn expected_threads(&self) -> usize {
        self.expected_threads.load(SeqCst).max(self.threads())
    }

    /// From now on the owner calls `observer` before and after each [`Pool::run`], so that a benchmark can count and time them.
    pub fn observe(&self, observer: fn()) {
        self.observer.get_or_init(|| observer);
    }

    /// Calls `work(0)` here, and `work(i)` on each helper `i` that is free in time, perhaps twice. So the closure
    /// itself must share out what there is to do, as [`Tiles`](super::Tiles) does.
    pub fn run(&self, work: Work<'_>) {
        let observe = || self.observer.get().into_iter().for_each(|observer| observer());
        observe();
        if self.threads() == 1 {
            work(0)
        } else {
            self.share(work)
        }
        observe();
    }

    fn share(&self, work: Work<'_>) {
        let posted =
            self.work.compare_exchange(std::ptr::null_mut(), (&raw const work).cast_mut().cast(), SeqCst, SeqCst);
        assert!(posted.is_ok(), "a pool runs one closure at a time");
        let _withdraw = OnDrop(|| {
            // A store would do on any real CPU. But QEMU, in which Arm is tested, lets a load overtake a store.
            self.work.swap(std::ptr::null_mut(), SeqCst);
            self.left.0.wait_until(|| self.busy.0.load(SeqCst) == 0);
        });
        self.epoch.fetch_add(1, SeqCst);
        self.posted.0.notify();
        work(0);
    }

    /// Helps with all work until [`Pool::stop`]. `ready` is called once this thread is counted.
    pub fn help(&self, ready: impl FnOnce()) {
        let index = self.helpers.fetch_add(1, SeqCst) + 1;
        let mut seen = self.epoch.load(SeqCst);
        ready();
        while !self.stopped.load(SeqCst) {
            self.posted.0.wait_until(|| self.epoch.load(SeqCst) != seen || self.stopped.load(SeqCst));
            seen = self.epoch.load(SeqCst);
            self.busy.0.fetch_add(1, SeqCst);
            let _leave = OnDrop(|| {
                self.busy.0.fetch_sub(1, SeqCst);
                self.left.0.notify();
            });
            // SAFETY: `run` clears the pointer and then waits until nobody is busy before `work` goes out of scope.
            // This thread became busy before it read the pointer, so it reads null or `run` waits for it.
            if let Some(work) = unsafe { self.work.load(SeqCst).cast::<Work<'_>>().as_ref() } {
                work(index);
            }
        }
    }

    /// Makes the helpers return. Later work runs on the owner alone.
    pub fn stop(&self) {
        // This is a swap for the same reason as in `share`.
        self.stopped.swap(true, SeqCst);
        self.posted.0.notify();
    }
}

/// Waits by spinning across short gaps, and then by sleeping.
#[derive(Default)]
struct Signal {
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    wake: Condvar,
}

impl Signal {
    /// Spinning so often takes about half a millisecond, which bridges the gap from one token of a reply to the next.
    const SPINS: usize = 500_000;

    fn wait_until(&self, condition: impl Fn() -> bool) {
        if (0..Self::SPINS).any(|_| condition()) {
            return;
        }
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.wake.wait_while(self.lock.lock().unwrap_or_else(PoisonError::into_inner), |()| !condition()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // A sleeper holds the lock from its last look at the condition until it waits.
            drop(self.lock.lock());
            self.wake.notify_all();
        }
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
