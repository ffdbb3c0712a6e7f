//! Listeners and ordered replies.
