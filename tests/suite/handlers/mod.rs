//! What a handler can take and return.

mod test_service;
