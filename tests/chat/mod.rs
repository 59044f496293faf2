//! Chat templates, and the replies that models write.

mod replies;
mod templates;
mod tools;
