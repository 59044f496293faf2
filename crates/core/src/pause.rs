//! Points at which long work can be set aside.

use std::task::Poll;

/// Hands control to whoever polls the future, who may do other work first, or cancel it by dropping it.
pub async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Polls a future until it is done, without allocating. It must not wait for a GPU, or for anything but a pause.
pub fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
        {
            return result;
        }
    }
}
